//! Pattern matching: LIKE, SIMILAR TO and regular expressions.
//!
//! `like` matches LIKE itself, and rewrites SIMILAR TO as a regular expression.
//!
//! Regular expressions run on the regex crate, which never backtracks without bound, but whose
//! syntax and choice of match are not PostgreSQL's. So `syntax` parses a pattern into a tree, with
//! `class` for its sets of characters, and `compile` writes the tree in the crate's syntax.
//! `ambiguity` decides whether the two engines would pick the same match. If they might not, the
//! pattern can test a text, but extracting with it is refused. `search` runs a pattern, and `regexp` has the SQL functions.

mod ambiguity;
mod class;
mod compile;
mod like;
mod regexp;
mod search;
mod syntax;

pub use compile::for_whole_texts;
pub use regexp::is_match;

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
    strict("~~", TWO, BOOL, |a, cx| Ok(like::like(a, cx)?.into())),
    strict("~~*", TWO, BOOL, |a, cx| Ok(like::ilike(a, cx)?.into())),
    strict("!~~", TWO, BOOL, |a, cx| Ok((!like::like(a, cx)?).into())),
    strict("!~~*", TWO, BOOL, |a, cx| Ok((!like::ilike(a, cx)?).into())),
    strict("~", TWO, BOOL, |a, cx| Ok(regexp::is_match(a, "", cx)?.into())),
    strict("~*", TWO, BOOL, |a, cx| Ok(regexp::is_match(a, "i", cx)?.into())),
    strict("!~", TWO, BOOL, |a, cx| Ok((!regexp::is_match(a, "", cx)?).into())),
    strict("!~*", TWO, BOOL, |a, cx| Ok((!regexp::is_match(a, "i", cx)?).into())),
    strict("~~", PADDED, BOOL, |a, cx| Ok(like::like(a, cx)?.into())),
    strict("~~*", PADDED, BOOL, |a, cx| Ok(like::ilike(a, cx)?.into())),
    strict("!~~", PADDED, BOOL, |a, cx| Ok((!like::like(a, cx)?).into())),
    strict("!~~*", PADDED, BOOL, |a, cx| Ok((!like::ilike(a, cx)?).into())),
    strict("~", PADDED, BOOL, |a, cx| Ok(regexp::is_match(a, "", cx)?.into())),
    strict("~*", PADDED, BOOL, |a, cx| Ok(regexp::is_match(a, "i", cx)?.into())),
    strict("!~", PADDED, BOOL, |a, cx| Ok((!regexp::is_match(a, "", cx)?).into())),
    strict("!~*", PADDED, BOOL, |a, cx| Ok((!regexp::is_match(a, "i", cx)?).into())),
    strict("like_escape", TWO, TEXT, |a, _| like::with_backslashes(a)),
    strict("similar_to_escape", &[TEXT], TEXT, |a, _| like::similar_as_regex(a)),
    strict("similar_to_escape", TWO, TEXT, |a, _| like::similar_as_regex(a)),
    strict("substring", TWO, TEXT, regexp::substring),
    strict("regexp_like", TWO, BOOL, regexp::like),
    strict("regexp_like", THREE, BOOL, regexp::like),
    strict("regexp_match", TWO, TEXTS, regexp::first_match),
    strict("regexp_match", THREE, TEXTS, regexp::first_match),
    set("regexp_matches", TWO, TEXTS, regexp::matches),
    set("regexp_matches", THREE, TEXTS, regexp::matches),
    strict("regexp_replace", THREE, TEXT, regexp::replace),
    strict("regexp_replace", &[TEXT; 4], TEXT, regexp::replace),
    strict("regexp_replace", &[TEXT, TEXT, TEXT, INT4], TEXT, regexp::replace),
    strict("regexp_replace", &[TEXT, TEXT, TEXT, INT4, INT4], TEXT, regexp::replace),
    strict("regexp_replace", &[TEXT, TEXT, TEXT, INT4, INT4, TEXT], TEXT, regexp::replace),
    strict("regexp_count", TWO, INT4, regexp::count),
    strict("regexp_count", &[TEXT, TEXT, INT4], INT4, regexp::count),
    strict("regexp_count", &[TEXT, TEXT, INT4, TEXT], INT4, regexp::count),
    strict("regexp_substr", TWO, TEXT, regexp::nth_match),
    strict("regexp_substr", &[TEXT, TEXT, INT4], TEXT, regexp::nth_match),
    strict("regexp_substr", &[TEXT, TEXT, INT4, INT4], TEXT, regexp::nth_match),
    strict("regexp_substr", &[TEXT, TEXT, INT4, INT4, TEXT], TEXT, regexp::nth_match),
    strict("regexp_substr", &[TEXT, TEXT, INT4, INT4, TEXT, INT4], TEXT, regexp::nth_match),
    strict("regexp_split_to_array", TWO, TEXTS, regexp::split),
    strict("regexp_split_to_array", THREE, TEXTS, regexp::split),
    set("regexp_split_to_table", TWO, TEXT, regexp::split_to_rows),
    set("regexp_split_to_table", THREE, TEXT, regexp::split_to_rows),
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
