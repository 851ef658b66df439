//! The messages for two owners that want one object.

use crate::ownership::Owner;

/// What the second owner of an object is told.
pub fn clash(first: &Owner, field: Option<&str>) -> String {
    match field {
        Some(field) => format!(
            "clash: {first} declares it too, with another {field}, and keeps it; make the two agree, or remove it from one"
        ),
        None => format!("clash: {first} declares it too, and keeps it; remove it from one of the two"),
    }
}

/// The same, where the file `first` is out of sight.
pub fn clash_with_absent(first: &Owner, addon: &str) -> String {
    format!(
        "clash: {first} had it first, and may only be out of sight; restore that file, or let its objects go with \
         `kubectl -n kube-system delete addon {addon}`"
    )
}

/// What the first is told.
pub fn contested(second: &Owner) -> String {
    format!("{second} wants it too, and is kept from it")
}
