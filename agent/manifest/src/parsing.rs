//! From a text to its objects.

use crate::envelope::{self, Parsed};
use crate::reader::read;
use crate::{ParseError, parallel};

pub(super) fn parse_text(text: &str, threads: usize) -> Result<Parsed, ParseError> {
    let mut parsed = Parsed::default();
    match parallel::parse(text, threads) {
        Some(all) => parsed = all,
        None => read(text, &mut |document| envelope::unpack(document, &mut parsed))
            .map_err(|error| error.explained_by(text))?,
    }
    parsed.warnings.sort_by_key(|warning| warning.position.map(|at| (at.line, at.column)));
    Ok(parsed)
}
