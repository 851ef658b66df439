//! Which entry of a merged list an entry of a patch stands for.

use std::collections::HashMap;

use serde_json::Value;

/// How many entries of one list can share a key and still be told apart. It keeps a merge in step with its lists.
pub const MOST_ALIKE: usize = 16;

/// What tells the entries of a merged list apart.
#[derive(Clone, Copy)]
pub enum ListKey {
    /// The entries are plain values.
    Itself,
    Field(&'static str),
    /// This field and the protocol.
    Port(&'static str),
    /// `topologyKey`, and `whenUnsatisfiable` among those that share one.
    Topology,
}

impl ListKey {
    /// The field that every entry must have.
    pub fn field(self) -> Option<&'static str> {
        match self {
            Self::Itself => None,
            Self::Field(field) | Self::Port(field) => Some(field),
            Self::Topology => Some("topologyKey"),
        }
    }

    pub fn of(self, entry: &Value) -> &Value {
        self.field().map_or(entry, |field| &entry[field])
    }

    /// The place in `list` of the entry that `change` stands for. `alike` are the places of the entries with its key,
    /// and `changes` the entries of the patch with that key.
    pub fn find(self, list: &[Value], alike: &[usize], change: &Value, changes: &[&Value]) -> Option<usize> {
        let alike = &alike[..alike.len().min(MOST_ALIKE)];
        let first = |fits: &dyn Fn(&Value) -> bool| alike.iter().copied().find(|&at| fits(&list[at]));
        match self {
            Self::Port(_) if change["protocol"].is_string() => first(&|it| protocol(it) == protocol(change)),
            // Without a protocol it is TCP, unless it plainly means a port that is there.
            Self::Port(_) => {
                let name = &change["name"];
                let is_spoken_for =
                    |entry: &Value| changes.iter().any(|it| it["protocol"] == protocol(entry));
                first(&|it| name.is_string() && it["name"] == *name)
                    .or_else(|| first(&|it| protocol(it) == "TCP"))
                    .or_else(|| first(&|it| alike.len() == 1 && name.is_null() && !is_spoken_for(it)))
            }
            Self::Topology => {
                let is_alone = changes.len() == 1;
                first(&|it| it["whenUnsatisfiable"] == change["whenUnsatisfiable"])
                    .or_else(|| first(&|_| is_alone))
            }
            Self::Itself | Self::Field(_) => alike.first().copied(),
        }
    }
}

/// The places of a list's entries, by their keys.
pub struct Places {
    key: ListKey,
    by_key: HashMap<Value, Vec<usize>>,
}

impl Places {
    pub fn of(list: &[Value], key: ListKey) -> Self {
        let mut places = Self { key, by_key: HashMap::new() };
        list.iter().enumerate().for_each(|(place, entry)| places.add(entry, place));
        places
    }

    pub fn add(&mut self, entry: &Value, place: usize) {
        self.by_key.entry(self.key.of(entry).clone()).or_default().push(place);
    }

    pub fn remove(&mut self, entry: &Value, place: usize) {
        self.by_key.entry(self.key.of(entry).clone()).or_default().retain(|other| *other != place);
    }

    /// Of the entries that have the key of `entry`.
    pub fn alike(&self, entry: &Value) -> &[usize] {
        self.by_key.get(self.key.of(entry)).map_or(&[], Vec::as_slice)
    }
}

fn protocol(port: &Value) -> &str {
    port["protocol"].as_str().filter(|it| !it.is_empty()).unwrap_or("TCP")
}
