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
mod scan;
mod string;
mod tree;

pub use convert::write_value;
pub use key::write_key;
pub use scan::{Kind, Scanner, elements, members};
pub use string::{decode, is_string_of, to_text, unquote, write_string};
pub use tree::{Member, Node, find_member};

use crate::sql::refusal::{Refusal, Result, SqlState};

/// Keeps recursion within any thread's stack.
const MAX_DEPTH: usize = 200;

/// The text that PostgreSQL prints for this jsonb.
pub fn normalize(json: &str) -> Result<String> {
    let mut out = String::with_capacity(json.len());
    Node::parse(json)?.write(None, &mut out)?;
    Ok(out)
}

/// Keeps out a document that queries could not read.
pub fn check_nesting(json: &str) -> Result<()> {
    let is_opening = |byte: u8| byte == b'[' || byte == b'{';
    // Each level takes two brackets, so most documents need not be scanned.
    if json.len() <= 2 * MAX_DEPTH
        || json.bytes().filter(|&byte| is_opening(byte)).count() <= MAX_DEPTH
    {
        return Ok(());
    }
    let mut scanner = Scanner::new(json);
    let mut depth: usize = 0;
    while let Some(token) = scanner.token() {
        match token {
            "[" | "{" => depth += 1,
            "]" | "}" => depth -= 1,
            _ => {}
        }
        check_depth(depth)?;
    }
    Ok(())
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
