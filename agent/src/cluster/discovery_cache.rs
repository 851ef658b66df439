//! What discovery has found so far.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{ApiError, Resource};

pub(super) struct Listing {
    pub(super) fetched: Instant,
    pub(super) resources: Result<Vec<Resource>, ApiError>,
}

#[derive(Default)]
pub(super) struct Cache {
    pub(super) listings: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Option<Listing>>>>>,
    pub(super) last_change: Mutex<Option<Instant>>,
}

impl Cache {
    pub fn clear(&self) {
        self.listings.lock().clear();
    }
}
