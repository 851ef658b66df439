//! The messages for two owners that want one object.

use crate::ownership::{Dispute, Owner};

/// What the second owner of an object is told.
pub fn clash(first: &Owner, dispute: &Dispute) -> String {
    match dispute {
        Dispute::Declared => {
            format!("clash: {first} declares it too, and keeps it; remove it from one of the two")
        }
        Dispute::Field(field) => format!(
            "clash: {first} declares it too, with another {field}, and keeps it; make the two agree, or remove it from one"
        ),
        Dispute::Away { addon } => format!(
            "clash: {first} had it first, and may only be out of sight; restore that file, or let its objects go with \
             `kubectl -n kube-system delete addon {addon}`"
        ),
    }
}

/// What the first is told.
pub fn contested(second: &Owner) -> String {
    format!("{second} wants it too, and is kept from it")
}
