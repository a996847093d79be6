//! The functions and operators of text. Lengths and positions count characters.

mod bytes;
pub(super) mod case;
mod edit;
mod format;
mod quote;
mod slice;

pub(super) use format::{append, append_shown};
pub(super) use slice::{byte_offset, collect_array};

use super::Function;

pub static FUNCTIONS: &[&[Function]] = &[
    bytes::FUNCTIONS,
    case::FUNCTIONS,
    edit::FUNCTIONS,
    format::FUNCTIONS,
    quote::FUNCTIONS,
    slice::FUNCTIONS,
];
