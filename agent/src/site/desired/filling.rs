//! The variables of a site with the contents that declare them, and how one file was filled from those. Pure.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::digest::{Checksum, Digest};
use crate::manifest::variables::{Declaration, Filler, Origin, Usage, Values, Variables};
use crate::manifest::{Encrypted, RelPath};
use crate::store::Packed;

/// Any file may have so much filled in, which is about what it takes anyway. Only the site hands out more.
pub(super) const FREE_BYTES: usize = 16 << 10;
pub(super) const MOST_FOR_THE_SITE: usize = 32 << 20;

/// A content that declares variables. What is stored of their users refers to it, so no value is stored decrypted.
#[derive(Debug)]
pub(super) struct Declared {
    /// At least one.
    pub all: Vec<Declaration>,
    pub sha256: Checksum,
    pub bytes: Packed,
    is_encrypted: bool,
}

impl Declared {
    /// `None` if there are none. `text` is that of `bytes`.
    pub fn of(all: Vec<Declaration>, bytes: &[u8], text: &str) -> Option<Arc<Self>> {
        if all.is_empty() {
            return None;
        }
        let is_encrypted = Encrypted::seems(text);
        Some(Arc::new(Self { all, sha256: Checksum::of(bytes), bytes: Packed::of(bytes), is_encrypted }))
    }
}

/// The file that a value is from.
#[derive(Debug, Clone)]
pub(super) struct Source {
    pub rank: usize,
    pub path: RelPath,
    pub content: Arc<Declared>,
}

/// An edit of another value leaves it the same source. Encrypting it does not, as its plain form is then erased.
impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        (&self.path, self.content.is_encrypted) == (&other.path, other.content.is_encrypted)
    }
}

#[derive(Debug, Default)]
pub(super) struct Filling {
    pub variables: Variables,
    /// Of each value that is not a flag's.
    pub sources: BTreeMap<String, Source>,
    /// Of each value's name and length.
    pub lengths: Digest,
}

impl Filling {
    pub fn of<'a>(
        flags: &BTreeMap<String, String>,
        declarations: impl IntoIterator<Item = (&'a Source, &'a Declaration)>,
    ) -> Self {
        let declarations: Vec<_> = declarations.into_iter().collect();
        let offers =
            declarations.iter().map(|(source, it)| (source.rank, &source.path, std::slice::from_ref(*it)));
        let variables = Variables::merge(flags, offers);
        let mut sources = BTreeMap::new();
        for (source, Declaration { name, value, position }) in declarations {
            let origin = Origin::File { rank: source.rank, path: source.path.clone(), line: position.line };
            let binding = &variables.bindings()[name];
            let winner =
                binding.leading.iter().find(|offer| Some(&offer.value) == variables.values().get(name));
            if winner.is_some_and(|winner| winner.origin == origin && winner.value == *value) {
                sources.insert(name.clone(), source.clone());
            }
        }
        let lengths: Vec<_> =
            variables.values().iter().map(|(name, value)| (name, value.text.len())).collect();
        Self { lengths: Digest::of_json(&lengths), variables, sources }
    }

    /// The text of a file, to look for names in. If its variables would add much, only the short ones are filled in.
    pub fn text_for_names<'b>(&self, bytes: &'b [u8]) -> Cow<'b, str> {
        /// Longer than any name of an object.
        const SHORT: usize = 512;
        let values = self.variables.values();
        let mut filler = Filler::within(FREE_BYTES, values);
        let text = filler.text(bytes);
        if !filler.is_out_of_room() {
            return text;
        }
        let short = values.iter().filter(|(_, value)| value.text.len() <= SHORT);
        let short: Values = short.map(|(name, value)| (name.clone(), value.clone())).collect();
        Filler::new(&short).text(bytes)
    }
}

/// How the variables of one content were filled in.
#[derive(Debug)]
pub(super) struct Filled {
    pub usage: Usage,
    /// Of each value that is not a flag's.
    pub sources: BTreeMap<String, Source>,
}

impl Filled {
    /// `None` if the content names no variable.
    pub fn of(usage: Usage, filling: &Filling) -> Option<Arc<Self>> {
        usage.names().next()?;
        let source = |name: &String| Some((name.clone(), filling.sources.get(name)?.clone()));
        let sources = usage.filled.keys().filter_map(source).collect();
        Some(Arc::new(Self { usage, sources }))
    }

    /// Whether `filling` would give the same.
    pub fn holds_for(&self, filling: &Filling) -> bool {
        self.usage.holds_for(filling.variables.values())
            && self.usage.filled.keys().all(|name| self.sources.get(name) == filling.sources.get(name))
    }

    pub fn flags(&self) -> BTreeMap<String, String> {
        let flags = self.usage.filled.iter().filter(|(name, _)| !self.sources.contains_key(*name));
        flags.map(|(name, value)| (name.clone(), value.text.clone())).collect()
    }
}

/// For a file that would have fitted, but for the others.
pub(super) fn site_is_full() -> String {
    let limit = MOST_FOR_THE_SITE >> 20;
    format!(
        "its variables pass the limit of {limit} MiB that they may add to the whole site; use long values in fewer files"
    )
}
