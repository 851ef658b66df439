//! Tests of the models.
//!
//! `api` and `helm` are the conformance suite. Each scenario runs on the models and on the real servers, and notes
//! what it sees. The two sets of notes must be equal, so the real servers say what is right.
//! `faults` covers what only the models can do, and `previews` plays one of the simulator's stories on the real servers.

mod api;
mod faults;
mod helm;
mod objects;
mod previews;
mod side;
