//! JSON, which is held as the text that was written and is only read as far as a query needs.
//!
//! Everything here takes valid JSON. Unlike PostgreSQL's, a jsonb may hold `\u0000` or half of a
//! surrogate pair. Those stay escaped, and are U+FFFD when they become text.
//!
//! There are two ways to read it. `scan` steps through the text and builds nothing, which is enough
//! to take a part out. `tree` parses it and puts its keys in jsonb's order, which printing,
//! comparing and editing need. `string` and `number` read the scalars for both.

mod convert;
mod key;
mod number;
pub mod path;
mod scan;
mod string;
mod tree;

pub use convert::write_value;
pub use key::write_key;
pub use scan::{Kind, Scanner, elements, members};
pub use string::{decode, is_string_of, to_text, unquote, write_string};
pub use tree::{Member, Node, find_member};

use crate::queue::validate::{self, MAX_JSON_DEPTH as MAX_DEPTH};
use crate::sql::refusal::{Refusal, Result, SqlState};

/// The text that PostgreSQL prints for this jsonb.
pub fn normalize(json: &str) -> Result<String> {
    let mut out = String::with_capacity(json.len());
    Node::parse(json)?.write(None, &mut out)?;
    Ok(out)
}

/// Keeps out a document that queries could not read.
pub fn check_nesting(json: &str) -> Result<()> {
    if validate::is_shallow(json) { Ok(()) } else { check_depth(usize::MAX) }
}

pub fn check_depth(depth: usize) -> Result<()> {
    if depth <= MAX_DEPTH {
        return Ok(());
    }
    Err(Refusal::new(
        SqlState::STATEMENT_TOO_COMPLEX,
        format!("JSON is nested more than {MAX_DEPTH} levels deep"),
        "Flatten the document, or keep its deep part as a string.",
    ))
}
