//! Between text and `bytea`.

use crate::sql::expr::Context;
use crate::sql::expr::functions::{Function, check_size, strict};
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use crate::sql::value::text::{self, bytea};
use crate::sql::value::{Type, Value};
use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use sha2::{Digest, Sha256};

const BYTEA: Type = Type::BYTEA;
const TEXT: Type = Type::TEXT;
/// What a line of 76 characters holds.
const BASE64_LINE_BYTES: usize = 57;

pub static FUNCTIONS: &[Function] = &[
    strict("encode", &[BYTEA, TEXT], TEXT, encode),
    strict("decode", &[TEXT, TEXT], BYTEA, decode),
    strict("convert_from", &[BYTEA, Type::NAME], TEXT, |a, _| {
        check_utf8(&a[1])?;
        Ok(text::decode(&bytes(&a[0])?)?.into())
    }),
    strict("convert_to", &[TEXT, Type::NAME], BYTEA, |a, _| {
        check_utf8(&a[1])?;
        bytea::of(a[0].text()?.as_bytes())
    }),
    strict("length", &[BYTEA], Type::INT4, length),
    strict("octet_length", &[BYTEA], Type::INT4, length),
    strict("||", &[BYTEA, BYTEA], BYTEA, |a, _| {
        bytea::of(&[bytes(&a[0])?, bytes(&a[1])?].concat())
    }),
    strict("md5", &[BYTEA], TEXT, |a, _| Ok(format!("{:x}", md5::compute(bytes(&a[0])?)).into())),
    strict("sha256", &[BYTEA], BYTEA, |a, _| bytea::of(&Sha256::digest(bytes(&a[0])?))),
];

fn bytes(value: &Value) -> Result<Vec<u8>> {
    bytea::bytes(value.text()?)
}

fn length(a: &[Value], _: &Context) -> Result<Value> {
    Ok(Value::Int(bytes(&a[0])?.len() as i64))
}

fn check_utf8(encoding: &Value) -> Result<()> {
    let name = encoding.text()?;
    if ["utf8", "unicode"].contains(&name.to_ascii_lowercase().replace(['-', '_'], "").as_str()) {
        return Ok(());
    }
    Err(Refusal::unsupported(format!("the encoding {}", quoted(name)), "Use UTF8."))
}

fn unknown_format(name: &str) -> Refusal {
    let message = format!("unrecognized encoding: {}", quoted(name));
    Refusal::new(SqlState::INVALID_PARAMETER, message, "Use base64, hex or escape.")
}

fn encode(a: &[Value], _: &Context) -> Result<Value> {
    let bytes = bytes(&a[0])?;
    let line = |bytes: &[u8]| {
        BASE64_STANDARD.encode(bytes) + if bytes.len() == BASE64_LINE_BYTES { "\n" } else { "" }
    };
    let escaped = |&byte: &u8| match byte {
        0 | 128.. => format!(r"\{byte:03o}"),
        b'\\' => r"\\".to_owned(),
        plain => char::from(plain).into(),
    };
    let text = match a[1].text()?.to_ascii_lowercase().as_str() {
        "hex" => hex::encode(bytes),
        "base64" => bytes.chunks(BASE64_LINE_BYTES).map(line).join(""),
        "escape" => bytes.iter().map(escaped).collect(),
        other => return Err(unknown_format(other)),
    };
    check_size(text.len())?;
    Ok(text.into())
}

fn decode(a: &[Value], _: &Context) -> Result<Value> {
    let text = a[0].text()?;
    bytea::of(&match a[1].text()?.to_ascii_lowercase().as_str() {
        "hex" => bytea::from_hex(text)?,
        "base64" => {
            BASE64_STANDARD.decode(text.split_ascii_whitespace().join("")).map_err(|cause| {
                let hint = "Give standard base64, with its padding.";
                Refusal::new(SqlState::INVALID_PARAMETER, format!("invalid base64: {cause}"), hint)
            })?
        }
        "escape" => bytea::from_escapes(text)?,
        other => return Err(unknown_format(other)),
    })
}
