//! What a pass works on: the `catalog` of all files and Addons, the `registry` that keeps it current, the `view` that a
//! pass takes of it, and the `draft` of the Addon that the pass edits.

pub mod addon_state;
pub mod catalog;
pub mod chart_inputs;
pub mod claims;
pub mod draft;
pub mod order;
pub mod registry;
pub mod situation;
pub mod stop;
pub mod this_node;
pub mod view;
