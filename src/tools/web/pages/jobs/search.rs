//! What the search box means, as SQL.

use crate::tools::web::database::literal;
use itertools::Itertools;

/// `key=value` also looks at these.
const COLUMNS: [&str; 7] = ["queue", "type", "status", "strand", "flow", "step", "unique_key"];

#[derive(Debug, PartialEq)]
pub enum Search<'a> {
    Id(i64),
    Pair { key: &'a str, value: &'a str },
    Text(&'a str),
}

fn unquoted(text: &str) -> Option<&str> {
    // Phones put curly quotes in place of straight ones.
    text.strip_prefix(['"', '“'])?.strip_suffix(['"', '”'])
}

/// For `LIKE`: any text that has this in it.
pub fn containing(text: &str) -> String {
    literal(&format!("%{}%", text.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_")))
}

/// A text as it is between the quotes of a JSON string.
fn escaped(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].into()
}

/// Tests the payload and the meta as they were written, and then, if they have escapes, as the server
/// writes them. Encoders differ in what they escape, and the server escapes only what it must.
fn in_json(operator: &str, as_written: &str, as_rewritten: &str) -> [String; 2] {
    [
        format!("concat(payload, meta) {operator} {as_written}"),
        format!(
            "strpos(concat(payload, meta), chr(92)) > 0 AND jsonb_build_array(payload, meta)::text {operator} {as_rewritten}"
        ),
    ]
}

impl<'a> Search<'a> {
    pub fn of(typed: &'a str) -> Option<Self> {
        let typed = Some(typed.trim()).filter(|typed| !typed.is_empty())?;
        if let Some(text) = unquoted(typed) {
            return Some(Self::Text(text));
        }
        let digits = typed.strip_prefix('#').unwrap_or(typed);
        if let Some(id) =
            digits.parse::<i64>().ok().filter(|id| *id >= 0 && id.to_string() == digits)
        {
            return Some(Self::Id(id));
        }
        let is_key = |key: &str| {
            !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
        };
        Some(match typed.split_once('=').map(|(key, value)| (key.trim(), value.trim())) {
            // Base64 ends in `=`.
            Some((key, value)) if is_key(key) && !value.trim_matches('=').is_empty() => {
                Self::Pair { key, value: unquoted(value).unwrap_or(value) }
            }
            _ => Self::Text(typed),
        })
    }

    pub fn condition(&self) -> String {
        let choices = match *self {
            Self::Id(id) => return format!("id = {id}"),
            // An error or a URL may have the same as text.
            Self::Pair { key, value } => {
                [pair_choices(key, value), text_choices(&format!("{key}={value}"))].concat()
            }
            Self::Text(text) => text_choices(text),
        };
        format!("({})", choices.join("\n    OR "))
    }
}

fn text_choices(text: &str) -> Vec<String> {
    let pattern = containing(text);
    let elsewhere = [
        format!("concat_ws(' ', type, flow, strand, unique_key, last_error) ILIKE {pattern}"),
        format!(
            "id IN (SELECT job_id FROM job_errors WHERE concat(error, backtrace) ILIKE {pattern})"
        ),
    ];
    [in_json("ILIKE", &pattern, &containing(&escaped(text))), elsewhere].concat()
}

/// A key with dots is a path. Any key is also looked for at every depth.
fn pair_choices(key: &str, value: &str) -> Vec<String> {
    let [in_key, in_value] = [key, value].map(|text| regex::escape(&escaped(text)));
    let pattern = literal(&format!(r#""{in_key}"\s*:\s*("{in_value}"|{in_value}\s*[,}}])"#));
    let mut choices = in_json("~", &pattern, &pattern).to_vec();
    let value = literal(value);
    if key.contains('.') {
        let path = key.split('.').map(literal).join(", ");
        choices.extend(
            ["payload", "meta"].map(|column| format!("{column} #>> ARRAY[{path}] = {value}")),
        );
    }
    if COLUMNS.contains(&key) {
        choices.push(format!("{key} = {value}"));
    }
    choices
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_typed_is_an_id_a_pair_or_text() {
        for (typed, expected) in [
            (" #42 ", Search::Id(42)),
            ("\"42\"", Search::Text("42")),
            ("0042", Search::Text("0042")),
            ("+4420", Search::Text("+4420")),
            ("order.id = 7", Search::Pair { key: "order.id", value: "7" }),
            ("name=“Zoë A”", Search::Pair { key: "name", value: "Zoë A" }),
            ("aGk==", Search::Text("aGk==")),
            ("/pay?id=7", Search::Text("/pay?id=7")),
        ] {
            assert_eq!(Search::of(typed), Some(expected));
        }
        assert_eq!(Search::of(" "), None);
    }
}
