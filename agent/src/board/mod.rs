//! The current status of every addon and chart.

mod report;

pub use report::{Kind, Note, Report, State};
