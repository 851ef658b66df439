//! A request for a chart.

use std::time::Duration;

use super::cache::CacheTerms;
use super::origin::login_in;
use crate::digest::Checksum;
use crate::helm::access::{Access, proxy_variables};
use crate::helm::source::Source;
use crate::redact::Redactor;
use crate::runtime::{Failure, Result, StatusReason};

#[derive(Clone, Copy)]
pub struct Order<'a> {
    pub source: &'a Source,
    pub access: &'a Access,
    pub pin: Option<Checksum>,
    pub timeout: Duration,
}

impl Order<'_> {
    pub(super) fn terms(&self) -> CacheTerms {
        let in_url = match self.source {
            Source::Repo { url, .. } | Source::Url(url) => login_in(url),
            _ => None,
        };
        let Access { namespace, secrets, insecure, plain_http, .. } = self.access;
        let user = in_url.map(|login| login.split_once(':').map_or("", |(user, _)| user));
        let login = (user.is_some() || !secrets.is_empty())
            .then(|| format!("{namespace}/{}/{}", secrets.join(","), user.unwrap_or_default()));
        CacheTerms { login, unverified: *insecure || *plain_http }
    }

    pub fn redactor(&self) -> Redactor {
        let mut redactor = Redactor::default();
        self.access.hide_in(&mut redactor);
        if let Source::Repo { url, .. } | Source::Url(url) = self.source {
            redactor.add_url(url);
        }
        proxy_variables().iter().for_each(|(_, url)| redactor.add_url(url));
        redactor
    }

    pub fn check_pin(&self, bytes: &[u8]) -> Result<()> {
        let Some((pin, found)) = self.pin.map(|pin| (pin, Checksum::of(bytes))).filter(|(a, b)| a != b)
        else {
            return Ok(());
        };
        let message = format!(
            "the chart archive has the digest {found}, but manifestd.io/chart-digest is {pin}; \
             if the archive is the right one, change the annotation"
        );
        Err(Failure::retry(StatusReason::DigestMismatch, message))
    }
}
