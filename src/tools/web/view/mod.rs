//! What the pages draw with.
//!
//! An element with `data-key` is matched by that key in a live update, and any other by its place.

pub mod chart;
pub mod form;
pub mod format;
pub mod graph;
pub mod json;
pub mod layout;
pub mod parts;
