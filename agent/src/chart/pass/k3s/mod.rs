//! The steps that serve helm-controller: following its charts, and taking them over.

pub mod helm_controller;
pub mod takeover;
