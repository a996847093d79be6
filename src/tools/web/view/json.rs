//! JSON, indented and coloured.
//!
//! It works on tokens and not on a parsed value, so that it keeps the order of keys, their repeats and
//! the digits of numbers, and can show a text that has been cut short.

use maud::{Markup, html};

/// Deeper levels are not indented further, or the text could grow a hundredfold.
const MAX_INDENT: usize = 12;

fn next_token(text: &str) -> &str {
    let bytes = text.as_bytes();
    let end = match bytes {
        [b'{', b'}', ..] | [b'[', b']', ..] => 2,
        [b'{' | b'}' | b'[' | b']' | b',' | b':', ..] => 1,
        [b'"', ..] => {
            let mut end = 1;
            while end < bytes.len() && bytes[end] != b'"' {
                end += if bytes[end] == b'\\' { 2 } else { 1 };
            }
            end + 1
        }
        _ => text.find(|c: char| c.is_whitespace() || "{}[],:\"".contains(c)).unwrap_or(text.len()),
    };
    text.get(..end).unwrap_or(text)
}

/// Each piece of the text, with its class.
fn pieces(text: &str) -> Vec<(Option<&'static str>, String)> {
    let line = |depth: usize| format!("\n{}", "  ".repeat(depth.min(MAX_INDENT)));
    let (mut pieces, mut rest, mut depth) = (Vec::new(), text.trim_start(), 0);
    while !rest.is_empty() {
        let token = next_token(rest);
        rest = rest[token.len()..].trim_start();
        pieces.push(match token {
            "{" | "[" => {
                depth += 1;
                (None, format!("{token}{}", line(depth)))
            }
            "}" | "]" => {
                depth = depth.saturating_sub(1);
                (None, format!("{}{token}", line(depth)))
            }
            "," => (None, format!(",{}", line(depth))),
            ":" => (None, ": ".into()),
            "{}" | "[]" => (None, token.into()),
            _ if rest.starts_with(':') => (Some("key"), token.into()),
            _ if token.starts_with('"') => (Some("string"), token.into()),
            _ => (Some("value"), token.into()),
        });
    }
    pieces
}

pub fn pretty(text: &str, label: &str) -> Markup {
    html! {
        pre.json data-swap tabindex="0" role="group" aria-label=(label) {
            @for (class, piece) in pieces(text) {
                @if let Some(class) = class { span class=(class) { (piece) } } @else { (piece) }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_spacing_changes_wherever_the_text_is_cut() {
        let shown = |text| pieces(text).into_iter().map(|(_, piece)| piece).collect::<String>();
        let text = r#"{"b":1.50,"a":["é\",{",{}],"b":null}"#;
        let expected =
            "{\n  \"b\": 1.50,\n  \"a\": [\n    \"é\\\",{\",\n    {}\n  ],\n  \"b\": null\n}";
        assert_eq!(shown(text), expected);
        for (end, _) in text.char_indices() {
            assert_eq!(shown(&text[..end]).replace([' ', '\n'], ""), text[..end]);
        }
    }
}
