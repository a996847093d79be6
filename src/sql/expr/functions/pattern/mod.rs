//! Pattern matching: LIKE, SIMILAR TO and regular expressions.
//!
//! `like` matches LIKE itself, and rewrites SIMILAR TO as a regular expression.
//!
//! Regular expressions run on the regex crate, which never backtracks without bound, but whose
//! syntax and choice of match are not PostgreSQL's. So `syntax` parses a pattern into a tree, with
//! `class` for its sets of characters, and `compile` writes the tree in the crate's syntax.
//! `ambiguity` decides whether the two engines would pick the same match. If they might not, the
//! pattern can test a text, but extracting with it is refused. `regexp` has the SQL functions.

mod ambiguity;
mod class;
mod compile;
mod like;
mod regexp;
mod syntax;

pub use compile::for_whole_texts;

use super::{Function, set, strict};
use crate::sql::refusal::{Refusal, SqlState};
use crate::sql::value::Type;

const TEXT: Type = Type::TEXT;
const INT4: Type = Type::INT4;
const BOOL: Type = Type::BOOL;
const TEXTS: Type = Type::TEXT.array();
const TWO: &[Type] = &[TEXT; 2];
const THREE: &[Type] = &[TEXT; 3];
/// A pattern sees the padding of a `character`, which a cast to text would drop.
const PADDED: &[Type] = &[Type::BPCHAR, TEXT];

pub static FUNCTIONS: &[Function] = &[
    strict("~~", TWO, BOOL, |a, _| Ok(like::like(a)?.into())),
    strict("~~*", TWO, BOOL, |a, _| Ok(like::ilike(a)?.into())),
    strict("!~~", TWO, BOOL, |a, _| Ok((!like::like(a)?).into())),
    strict("!~~*", TWO, BOOL, |a, _| Ok((!like::ilike(a)?).into())),
    strict("~", TWO, BOOL, |a, _| Ok(regexp::is_match(a, "")?.into())),
    strict("~*", TWO, BOOL, |a, _| Ok(regexp::is_match(a, "i")?.into())),
    strict("!~", TWO, BOOL, |a, _| Ok((!regexp::is_match(a, "")?).into())),
    strict("!~*", TWO, BOOL, |a, _| Ok((!regexp::is_match(a, "i")?).into())),
    strict("~~", PADDED, BOOL, |a, _| Ok(like::like(a)?.into())),
    strict("~~*", PADDED, BOOL, |a, _| Ok(like::ilike(a)?.into())),
    strict("!~~", PADDED, BOOL, |a, _| Ok((!like::like(a)?).into())),
    strict("!~~*", PADDED, BOOL, |a, _| Ok((!like::ilike(a)?).into())),
    strict("~", PADDED, BOOL, |a, _| Ok(regexp::is_match(a, "")?.into())),
    strict("~*", PADDED, BOOL, |a, _| Ok(regexp::is_match(a, "i")?.into())),
    strict("!~", PADDED, BOOL, |a, _| Ok((!regexp::is_match(a, "")?).into())),
    strict("!~*", PADDED, BOOL, |a, _| Ok((!regexp::is_match(a, "i")?).into())),
    strict("like_escape", TWO, TEXT, |a, _| like::with_backslashes(a)),
    strict("similar_to_escape", &[TEXT], TEXT, |a, _| like::similar_as_regex(a)),
    strict("similar_to_escape", TWO, TEXT, |a, _| like::similar_as_regex(a)),
    strict("substring", TWO, TEXT, |a, _| regexp::substring(a)),
    strict("regexp_like", TWO, BOOL, |a, _| regexp::like(a)),
    strict("regexp_like", THREE, BOOL, |a, _| regexp::like(a)),
    strict("regexp_match", TWO, TEXTS, |a, _| regexp::first_match(a)),
    strict("regexp_match", THREE, TEXTS, |a, _| regexp::first_match(a)),
    set("regexp_matches", TWO, TEXTS, |a, _| regexp::matches(a)),
    set("regexp_matches", THREE, TEXTS, |a, _| regexp::matches(a)),
    strict("regexp_replace", THREE, TEXT, |a, _| regexp::replace(a)),
    strict("regexp_replace", &[TEXT; 4], TEXT, |a, _| regexp::replace(a)),
    strict("regexp_replace", &[TEXT, TEXT, TEXT, INT4], TEXT, |a, _| regexp::replace(a)),
    strict("regexp_replace", &[TEXT, TEXT, TEXT, INT4, INT4], TEXT, |a, _| regexp::replace(a)),
    strict("regexp_replace", &[TEXT, TEXT, TEXT, INT4, INT4, TEXT], TEXT, |a, _| {
        regexp::replace(a)
    }),
    strict("regexp_count", TWO, INT4, |a, _| regexp::count(a)),
    strict("regexp_count", &[TEXT, TEXT, INT4], INT4, |a, _| regexp::count(a)),
    strict("regexp_count", &[TEXT, TEXT, INT4, TEXT], INT4, |a, _| regexp::count(a)),
    strict("regexp_split_to_array", TWO, TEXTS, |a, _| regexp::split(a)),
    strict("regexp_split_to_array", THREE, TEXTS, |a, _| regexp::split(a)),
    set("regexp_split_to_table", TWO, TEXT, |a, _| regexp::split_to_rows(a)),
    set("regexp_split_to_table", THREE, TEXT, |a, _| regexp::split_to_rows(a)),
];

fn invalid(problem: &str) -> Refusal {
    let hint = "Put a backslash before a special character to match the character itself.";
    Refusal::new(
        SqlState::INVALID_REGULAR_EXPRESSION,
        format!("invalid regular expression: {problem}"),
        hint,
    )
}

fn unsupported(what: &str) -> Refusal {
    let hint = "Rewrite the pattern without it, or combine simpler patterns with AND, OR and NOT.";
    Refusal::unsupported(format!("{what} in a regular expression"), hint)
}
