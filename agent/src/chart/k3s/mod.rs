//! What serves k3s and helm-controller: sharing charts with it, taking them over, and its CRDs and syntax.

pub mod claim;
pub mod crd_compat;
pub mod helm_controller;
pub mod syntax;
pub mod takeover;
