//! Which objects a list or a watch is about.

/// Small pages keep memory flat however many objects of others there are.
const SMALLEST_PAGE: usize = 250;
const LARGEST_PAGE: usize = 4000;
/// For each page etcd counts all that is left, so at one size of page a listing takes quadratic time.
const PAGES: usize = 12;

/// Which objects of a kind, and how much of each.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Filter {
    /// For a watch. A list takes its namespace from its path.
    pub namespace: Option<String>,
    pub labels: Option<String>,
    pub fields: Option<String>,
    pub metadata_only: bool,
    /// For a list: the server's cache will do, which can be behind.
    pub from_cache: bool,
    /// About how many of the objects the agent manages.
    pub expected: usize,
}

impl Filter {
    pub fn metadata() -> Self {
        Self { metadata_only: true, ..Self::default() }
    }

    pub(super) fn page_size(&self) -> usize {
        (self.expected / PAGES).clamp(SMALLEST_PAGE, LARGEST_PAGE)
    }
}
