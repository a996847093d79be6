//! From a new socket to a session.

use super::connection::Connection;
use super::link::Link;
use super::registry::Registration;
use super::{Shared, backend};
use crate::expr::Login;
use crate::refusal::{Refusal, Result, SqlState};
use crate::session::Session;
use crate::settings::Settings;
use bytes::{Buf, BytesMut};
use pgwire::messages::startup::{
    Authentication, BackendKeyData, NegotiateProtocolVersion, SecretKey, Startup,
};
use pgwire::messages::{DecodeContext, Message, ProtocolVersion};
use pgwire::tokio::server::{MaybeTls, negotiate_tls};
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const LOGIN_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_STARTUP_BYTES: usize = 10_000;
const CANCEL_REQUEST_CODE: u32 = 80_877_102;

/// `None` if the client only came to cancel, or was turned away.
pub async fn accept(socket: TcpStream, shared: &Shared) -> Option<(Connection, Registration<'_>)> {
    let address = socket.peer_addr().ok()?.ip();
    let opening = async {
        let parts = negotiate_tls::<()>(socket, None).await.ok()??.into_parts();
        let (mut socket, mut input) = (parts.io, parts.read_buf);
        let packet = read_packet(&mut socket, &mut input).await?;
        Some((socket, input, packet))
    };
    let (mut socket, input, packet) = tokio::time::timeout(LOGIN_TIMEOUT, opening).await.ok()??;
    if let Ok(packet) = &packet
        && let Some(mut fields) = packet[4..].strip_prefix(&CANCEL_REQUEST_CODE.to_be_bytes())
    {
        shared.registry.cancel(fields.try_get_i32().ok()?, fields.try_get_i32().ok()?);
        return None;
    }
    let mut out = BytesMut::new();
    let (login, settings, registration) =
        match packet.and_then(|packet| admit(packet, address, shared, &mut out)) {
            Ok(admitted) => admitted,
            Err(refusal) => {
                backend::fatal(&mut out, &refusal);
                return socket.write_all(&out).await.ok().and(None);
            }
        };
    let (engine, mailbox) = shared.engine.attach(registration.client);
    let interrupt = registration.interrupt.clone();
    let mut link = Link::new(socket, input, mailbox, engine.clone(), interrupt.clone());
    link.outbox.tail().extend_from_slice(&out);
    let session = Session::new(engine, shared.services.clone(), login, settings, interrupt);
    Some((Connection::new(link, session), registration))
}

/// The first packet with its length, or `None` if the client left before it was whole.
async fn read_packet(socket: &mut MaybeTls, input: &mut BytesMut) -> Option<Result<BytesMut>> {
    loop {
        match input.first_chunk().map(|header| u32::from_be_bytes(*header) as usize) {
            Some(..8) => return Some(Err(Refusal::malformed("invalid length of startup packet"))),
            Some(length) if length > MAX_STARTUP_BYTES => {
                return Some(Err(Refusal::too_large(
                    "the startup packet",
                    length,
                    MAX_STARTUP_BYTES,
                )));
            }
            Some(length) if input.len() >= length => return Some(Ok(input.split_to(length))),
            _ => socket.read_buf(input).await.ok().filter(|&count| count > 0)?,
        };
    }
}

fn admit<'a>(
    mut packet: BytesMut,
    address: std::net::IpAddr,
    shared: &'a Shared,
    out: &mut BytesMut,
) -> Result<(Login, Settings, Registration<'a>)> {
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
        Refusal::new(SqlState::INVALID_AUTHORIZATION, message, "Give any user name.")
    })?;
    let database = parameters
        .remove("database")
        .filter(|name| !name.is_empty())
        .unwrap_or_else(|| user.clone());
    if parameters
        .remove("replication")
        .is_some_and(|mode| crate::value::text::parse_bool(&mode) != Some(false))
    {
        return Err(Refusal::unsupported(
            "a replication connection",
            "Connect without replication.",
        ));
    }
    let mut settings = Settings::default();
    settings.record("session_authorization", user.clone());
    let options = split_options(&parameters.remove("options").unwrap_or_default())?;
    options
        .into_iter()
        .chain(parameters)
        .try_for_each(|(name, value)| settings.set(&name, &value))?;

    let registration = shared.registry.register()?;
    backend::put(out, &Authentication::Ok);
    backend::changed_settings(out, None, &settings);
    backend::put(out, &BackendKeyData::new(registration.pid, SecretKey::I32(registration.secret)));
    Ok((
        Login {
            pid: registration.pid,
            user,
            database,
            address,
            connected_at: crate::runtime::now(),
        },
        settings,
        registration,
    ))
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
