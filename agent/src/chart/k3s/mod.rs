//! What serves k3s and helm-controller: who has a chart, and its CRDs and syntax. `pass/k3s` has the steps.

pub mod claim;
pub mod crd_compat;
pub mod syntax;
