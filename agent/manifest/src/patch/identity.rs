//! Which entry of a merged list an entry of a patch stands for.

use serde_json::Value;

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

    /// The place in `list` of the entry that `change` stands for. `changes` is the list that `change` is in.
    pub fn find(self, list: &[Value], change: &Value, changes: &[Value]) -> Option<usize> {
        let alike: Vec<_> = (0..list.len()).filter(|&at| self.of(&list[at]) == self.of(change)).collect();
        let first = |fits: &dyn Fn(&Value) -> bool| alike.iter().copied().find(|&at| fits(&list[at]));
        match self {
            Self::Port(_) if change["protocol"].is_string() => first(&|it| protocol(it) == protocol(change)),
            // Without a protocol it is TCP, unless it plainly means a port that is there.
            Self::Port(_) => {
                let name = &change["name"];
                let is_spoken_for = |entry: &Value| {
                    changes
                        .iter()
                        .any(|it| self.of(it) == self.of(entry) && it["protocol"] == protocol(entry))
                };
                first(&|it| name.is_string() && it["name"] == *name)
                    .or_else(|| first(&|it| protocol(it) == "TCP"))
                    .or_else(|| first(&|it| alike.len() == 1 && name.is_null() && !is_spoken_for(it)))
            }
            Self::Topology => {
                let is_alone = changes.iter().filter(|it| self.of(it) == self.of(change)).count() == 1;
                first(&|it| it["whenUnsatisfiable"] == change["whenUnsatisfiable"])
                    .or_else(|| first(&|_| is_alone))
            }
            Self::Itself | Self::Field(_) => alike.first().copied(),
        }
    }
}

fn protocol(port: &Value) -> &str {
    port["protocol"].as_str().filter(|it| !it.is_empty()).unwrap_or("TCP")
}
