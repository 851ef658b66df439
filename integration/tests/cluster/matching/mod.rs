//! Ready means that the cluster matches, and every failure has a way out: for files and charts alike.

/// Runs `fn TEST(&App)` as `TEST::file`, `TEST::helm3` and `TEST::helm4`, or those that are listed.
macro_rules! run {
    ($test:ident on $place:ident: $($form:ident),+) => {
        mod $test {
            $(#[test]
            fn $form() {
                super::$test(&super::App::$place(crate::matching::app::$form()));
            })+
        }
    };
}

mod apis;
mod app;
mod corrections;
mod crds;
mod displaced;
mod empty;
mod failures;
mod inputs;
mod interrupts;
mod objects;
mod random;
mod restarts;
mod unique;
mod yielding;

use app::App;
use objects::*;

use crate::common::*;
