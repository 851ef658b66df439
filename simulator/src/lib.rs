//! A deterministic simulator: the real agent against models of the API server and of helm.

pub mod api;
pub mod helm;
