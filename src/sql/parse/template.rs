//! Lifts the strings out of a statement that a driver has filled in itself, as psycopg2 does. What
//! is left is the same every time, so it is planned once.

use super::lexer::Lexer;
use std::fmt::Write;

/// The calls that a worker makes for every job.
const VERBS: [&str; 7] = ["ack", "fail", "bury", "release", "touch", "yield", "pg_notify"];

/// A statement with parameters in place of its string literals, and their values.
#[derive(Debug, PartialEq)]
pub struct Template {
    /// With `$1` and so on for the strings.
    pub sql: String,
    pub values: Vec<String>,
}

/// Lifts only whole items of `INSERT ... VALUES (...)` and `SELECT ack(...)`, where a parameter
/// gets the type that a string would. `None` is for anything that it is not sure of.
pub fn lift(sql: &str) -> Option<Template> {
    let mut lexer = Lexer(sql.trim_ascii().trim_end_matches(';'));
    let is = |word: &str, wanted: &str| word.eq_ignore_ascii_case(wanted);
    let mut ahead = Lexer(lexer.0);
    let openers: &[&str] = match ahead.word() {
        first if is(first, "insert") => &["values"],
        first
            if is(first, "select")
                && let verb = ahead.word()
                && VERBS.iter().any(|known| is(verb, known)) =>
        {
            &VERBS
        }
        _ => return None,
    };
    let mut template = Template { sql: String::with_capacity(200), values: Vec::new() };
    let mut depth = 0;
    // Whether the last word outside brackets was one of the openers.
    let mut is_in_list = false;
    while let Some(first) = lexer.0.bytes().next() {
        let before = lexer.0;
        match *before.as_bytes() {
            [b'\'', ..] | [b'e' | b'E', b'\'', ..] => {
                lexer.take(usize::from(first != b'\''));
                let value = lexer.quoted("'", first != b'\'').ok()?;
                let (last, next) = (template.sql.trim_ascii_end(), lexer.0.trim_ascii_start());
                if is_in_list
                    && depth == 1
                    && last.ends_with(['(', ','])
                    && next.starts_with([',', ')', ':'])
                {
                    template.values.push(value);
                    write!(template.sql, "${}", template.values.len()).ok()?;
                    continue;
                }
            }
            [b'"', ..] => {
                lexer.quoted("\"", false).ok()?;
            }
            [b'$' | b';' | b'&' | b'*', ..] | [b'-', b'-', ..] | [b'/', b'*', ..] => return None,
            _ if first.is_ascii_alphanumeric() || first == b'_' || first >= 0x80 => {
                let word = lexer.word();
                if depth == 0 {
                    is_in_list = openers.iter().any(|opener| is(word, opener));
                } else if is(word, "select") || is(word, "values") {
                    return None;
                }
            }
            _ => {
                depth += i32::from(matches!(first, b'(' | b'['))
                    - i32::from(matches!(first, b')' | b']'));
                lexer.take(1);
            }
        }
        template.sql.push_str(&before[..before.len() - lexer.0.len()]);
    }
    (!template.values.is_empty()).then_some(template)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lifted(sql: &str) -> Option<String> {
        lift(sql).map(|template| format!("{} {:?}", template.sql, template.values))
    }

    #[test]
    fn only_whole_items_are_lifted() {
        for (sql, expected) in [
            (
                r#" insert into "it's" (a, b) VALUES ('x''y',  E'\\n'::jsonb), (1, 'é') returning ('z');"#,
                r#"insert into "it's" (a, b) VALUES ($1,  $2::jsonb), (1, $3) returning ('z') ["x'y", "\\n", "é"]"#,
            ),
            (
                "INSERT INTO jobs VALUES ('a' || 'b', interval '1s', f('c'), ARRAY['d', 'e'], 'f')",
                r#"INSERT INTO jobs VALUES ('a' || 'b', interval '1s', f('c'), ARRAY['d', 'e'], $1) ["f"]"#,
            ),
            (
                "SELECT fail('r', 'a'\n'b'), upper('c')",
                r#"SELECT fail($1, $2), upper('c') ["r", "ab"]"#,
            ),
        ] {
            assert_eq!(lifted(sql).as_deref(), Some(expected));
        }
    }

    #[test]
    fn anything_doubtful_is_left_alone() {
        for sql in [
            "SELECT upper('a')",
            "SELECT ack('a'), * FROM jobs",
            "INSERT INTO jobs SELECT ('a')",
            "INSERT INTO jobs VALUES ('a', $1)",
            "INSERT INTO jobs VALUES ('a', $$'$$)",
            "INSERT INTO jobs VALUES ('a'); CREATE USER u PASSWORD 'p'",
            "INSERT INTO jobs VALUES ('a') -- ('b')",
            "INSERT INTO jobs VALUES ('a' /* ' */)",
            "INSERT INTO jobs VALUES ('a), (",
            "SELECT ack('a') UNION (SELECT 1, 'b')",
        ] {
            assert_eq!(lifted(sql), None, "{sql}");
        }
    }
}
