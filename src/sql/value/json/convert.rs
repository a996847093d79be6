//! SQL values as JSON.

use super::{Node, write_string};
use crate::sql::refusal::Result;
use crate::sql::value::check_size;
use crate::sql::value::text::Shown;
use crate::sql::value::{Style, Type, Value};

/// Appends what `to_json` gives, and `null` for NULL.
pub fn write_value(value: &Value, ty: Type, style: &Style, out: &mut String) -> Result<()> {
    let shown = || Shown { value, ty, style }.to_string();
    match value {
        Value::Null => out.push_str("null"),
        Value::Bool(flag) => out.push_str(if *flag { "true" } else { "false" }),
        Value::Int(number) if ty.is_integer() => out.push_str(itoa::Buffer::new().format(*number)),
        Value::Float(number) if number.is_finite() => out.push_str(&shown()),
        Value::Numeric(_) => out.push_str(&shown()),
        Value::Text(json) if ty == Type::JSONB => Node::parse(json)?.write(None, out)?,
        Value::Text(json) if ty == Type::JSON || ty == Type::RECORD => out.push_str(json),
        Value::Text(text) => write_string(text, out),
        Value::Time(time) if time.is_finite() => {
            let mut text = shown().replacen(' ', "T", 1);
            // Here an offset always shows its minutes.
            if ty == Type::TIMESTAMPTZ && text.rfind(['+', '-']) == text.len().checked_sub(3) {
                text.push_str(":00");
            }
            write_string(&text, out);
        }
        Value::Array(items) => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                if index > 0 {
                    out.push(',');
                }
                write_value(item, ty.element(), style, out)?;
            }
            out.push(']');
        }
        _ => write_string(&shown(), out),
    }
    check_size(out.len())
}
