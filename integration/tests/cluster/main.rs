//! The integration tests: one binary, so that it is linked once, with a module for each area.

mod addons;
mod chart_upgrades;
mod charts;
mod commands;
mod common;
mod demo;
mod deploys;
mod disk_faults;
mod harness;
mod hosts;
mod layers;
mod limits;
mod manual;
mod matching;
mod neighbours;
mod offline;
mod operating;
mod ownership;
mod packages;
mod reading;
mod released;
mod revisions;
mod service;
mod sites;
mod soak;
mod upgrades;
