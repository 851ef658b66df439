//! Finds the patches that may be for a file, without asking each patch of the site about each object. Pure.

use std::collections::{BTreeSet, HashMap};

use super::Original;
use super::patching::Offered;

pub(super) struct PatchesByName<'a> {
    all: &'a [Offered],
    /// Places in `all`, by the name that the object must have. `None` is for any name.
    places: HashMap<Option<&'a str>, Vec<usize>>,
}

impl<'a> PatchesByName<'a> {
    pub fn of(all: &'a [Offered]) -> Self {
        let mut places = HashMap::<_, Vec<_>>::new();
        for (place, by) in all.iter().enumerate() {
            let patch = by.patch();
            let name = match &patch.chart {
                Some(chart) => Some(chart.name.as_str()),
                None => patch.target.name.as_deref(),
            };
            places.entry(name).or_default().push(place);
        }
        Self { all, places }
    }

    /// Those that name an object of `base`, in their order.
    pub fn naming(&self, base: &Original) -> impl Iterator<Item = &'a Offered> + use<'a> {
        let all = self.all;
        let mut found = BTreeSet::new();
        for object in base.objects.iter() {
            for name in [Some(&*object.name), None] {
                let places = self.places.get(&name).into_iter().flatten();
                found.extend(places.copied().filter(|place| all[*place].names(object)));
            }
        }
        found.into_iter().map(move |place| &all[place])
    }
}
