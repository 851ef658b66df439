//! What a HelmChart would come to, for the commands that write nothing.

pub mod standalone;
