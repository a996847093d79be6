//! What a client asks for in its start-up packet.

use super::backend;
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::settings::Settings;
use crate::sql::value::text::parse_bool;
use bytes::BytesMut;
use pgwire::messages::startup::{NegotiateProtocolVersion, Startup};
use pgwire::messages::{DecodeContext, Message, ProtocolVersion};

/// Who the client says that it is, and the settings that its session starts with.
pub struct Parameters {
    pub user: String,
    pub database: String,
    pub settings: Settings,
}

/// Adds to `out` what the client must hear before anything else.
pub fn read(mut packet: BytesMut, out: &mut BytesMut) -> Result<Parameters> {
    if packet[4..6] != [0, 3] {
        return Err(Refusal::unsupported(
            "this version of the protocol",
            "Use a driver that speaks version 3.",
        ));
    }
    let startup = Startup::decode(&mut packet, &DecodeContext::new(ProtocolVersion::PROTOCOL3_0));
    let mut startup =
        startup.ok().flatten().ok_or_else(|| Refusal::malformed("invalid startup packet"))?;
    let extensions: Vec<_> = startup
        .parameters
        .extract_if(.., |name, _| name.starts_with("_pq_."))
        .map(|(name, _)| name)
        .collect();
    if startup.protocol_number_minor > 0 || !extensions.is_empty() {
        backend::put(
            out,
            &NegotiateProtocolVersion::new(Startup::PROTOCOL_VERSION_3_0, extensions),
        );
    }

    let mut parameters = startup.parameters;
    let user = parameters.remove("user").filter(|user| !user.is_empty()).ok_or_else(|| {
        let message = "no PostgreSQL user name specified in startup packet";
        Refusal::new(SqlState::INVALID_AUTHORIZATION, message, "Give a user name.")
    })?;
    let database = parameters
        .remove("database")
        .filter(|name| !name.is_empty())
        .unwrap_or_else(|| user.clone());
    if parameters.remove("replication").is_some_and(|mode| parse_bool(&mode) != Some(false)) {
        return Err(Refusal::unsupported(
            "a replication connection",
            "Connect without replication.",
        ));
    }
    let mut settings = Settings::default();
    let options = split_options(&parameters.remove("options").unwrap_or_default())?;
    for (name, value) in options.into_iter().chain(parameters) {
        settings.set(&name, &value)?;
    }
    Ok(Parameters { user, database, settings })
}

/// Reads `-c name=value` and `--name=value`, in which a backslash keeps a space.
fn split_options(options: &str) -> Result<Vec<(String, String)>> {
    let (mut words, mut chars) = (vec![String::new()], options.chars());
    while let Some(c) = chars.next() {
        match words.last_mut() {
            Some(word) if c == '\\' => word.extend(chars.next()),
            Some(word) if !c.is_ascii_whitespace() => word.push(c),
            _ => words.push(String::new()),
        }
    }
    let setting = |word: &String| {
        let (name, value) = word
            .strip_prefix("--")
            .or(word.strip_prefix("-c"))
            .unwrap_or(word)
            .split_once('=')
            .ok_or_else(|| {
                let message = format!("invalid command-line argument for server process: {word}");
                Refusal::new(SqlState::SYNTAX_ERROR, message, "Write options as -c name=value.")
            })?;
        Ok((name.replace('-', "_"), value.into()))
    };
    words.iter().filter(|word| !["", "-c"].contains(&word.as_str())).map(setting).collect()
}
