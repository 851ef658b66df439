//! Commits: what counts between them, what they carry over, and what the store keeps of them.

mod commits;
mod stored;

use manifestd_integration::*;

use crate::common::*;
use crate::layers::{Vendor, patch, replacing, rest, value};
