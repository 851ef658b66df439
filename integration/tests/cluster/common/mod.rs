//! For tests that treat files and charts alike. The file `NAME.yaml` and the chart in it share their name.

mod files;
mod objects;
mod reports;
mod steps;

pub use files::*;
pub use manifestd_integration::*;
pub use objects::*;
pub use reports::*;
pub use steps::*;
