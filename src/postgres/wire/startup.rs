//! From a new socket to a session: TLS, the start-up packet, and the password.

use super::connection::Connection;
use super::link::Link;
use super::parameters::{self, Parameters};
use super::{Shared, Socket, backend, frontend, scram};
use crate::net::PeerWatch;
use crate::postgres::session::Session;
use crate::queue::{Credentials, Error, Mailbox, Proof};
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use bytes::BytesMut;
use pgwire::api::auth::sasl::scram::ScramServerAuth;
use pgwire::messages::cancel::CancelRequest;
use pgwire::messages::response::{GssEncResponse, SslResponse};
use pgwire::messages::startup::{
    Authentication, BackendKeyData, GssEncRequest, SecretKey, SslRequest,
};
use std::net::SocketAddr;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::either::Either;

const MAX_LOGIN_MESSAGE_BYTES: usize = 10 << 10;
/// The first byte of a TLS handshake. As the start of a length it would be far too large.
const TLS_HANDSHAKE: u8 = 0x16;

/// A client that has not logged in yet. Nothing is read ahead, so no bytes that were sent in the
/// clear can pass for encrypted ones.
struct Handshake<'a> {
    socket: Socket,
    address: SocketAddr,
    shared: &'a Shared,
    /// Is bound to the certificate, once there is TLS.
    scram: ScramServerAuth,
    out: BytesMut,
}

/// `None` if the client only came to cancel, or was turned away.
pub async fn accept(socket: TcpStream, peer: PeerWatch, shared: &Shared) -> Option<Connection> {
    let (address, deadline) = (peer.address, Instant::now() + shared.login_timeout);
    let mut client = Handshake {
        socket: Either::Left(socket),
        address,
        shared,
        scram: ScramServerAuth::new(),
        out: BytesMut::new(),
    };
    let admitted = loop {
        match timeout_at(deadline, client.opening()).await.unwrap_or_else(|_| Err(too_slow(shared)))
        {
            Ok(Opening::Tls) => client = timeout_at(deadline, client.encrypt()).await.ok()??,
            Ok(Opening::Cancel { pid, secret }) => {
                shared.services.queue.cancel(pid, secret);
                return None;
            }
            Ok(Opening::Login(packet)) => {
                break timeout_at(deadline, client.admit(packet))
                    .await
                    .unwrap_or_else(|_| Err(too_slow(shared)));
            }
            Err(refusal) => break Err(refusal),
        }
    };
    let (session, mailbox) = match admitted {
        Ok(admitted) => admitted,
        Err(refusal) => return client.refuse(refusal).await,
    };
    let mut link = Link::new(client.socket, peer, mailbox, &session.client);
    link.outbox.tail().extend_from_slice(&client.out);
    Some(Connection::new(link, session))
}

enum Opening {
    Tls,
    Cancel { pid: i32, secret: i32 },
    Login(BytesMut),
}

fn too_slow(shared: &Shared) -> Refusal {
    let message =
        format!("canceling authentication due to timeout: the limit is {:?}", shared.login_timeout);
    Refusal::new(SqlState::QUERY_CANCELED, message, "Log in sooner, or raise --login-timeout.")
}

fn gone(_: std::io::Error) -> Refusal {
    Refusal::client_gone()
}

impl Handshake<'_> {
    async fn opening(&mut self) -> Result<Opening> {
        loop {
            let (mut first, can_encrypt) =
                ([0], self.shared.tls.is_some() && matches!(self.socket, Either::Left(_)));
            if let (true, Either::Left(plain)) = (can_encrypt, &self.socket)
                && plain.peek(&mut first).await.is_ok_and(|_| first == [TLS_HANDSHAKE])
            {
                return Ok(Opening::Tls);
            }
            let packet = self.read(8, "the startup packet").await?;
            if CancelRequest::is_cancel_request_packet(&packet) {
                let CancelRequest { pid, secret_key, .. } = frontend::decode(&packet[4..])?;
                return Ok(Opening::Cancel {
                    pid,
                    secret: secret_key.as_i32().unwrap_or_default(),
                });
            }
            if SslRequest::is_ssl_request_packet(&packet) {
                let answer = if can_encrypt { SslResponse::Accept } else { SslResponse::Refuse };
                backend::put(&mut self.out, &answer);
                self.send().await?;
                if can_encrypt {
                    return Ok(Opening::Tls);
                }
            } else if GssEncRequest::is_gss_enc_request_packet(&packet) {
                backend::put(&mut self.out, &GssEncResponse::Refuse);
                self.send().await?;
            } else {
                return Ok(Opening::Login(packet));
            }
        }
    }

    async fn encrypt(self) -> Option<Self> {
        let (Either::Left(plain), Some(tls)) = (self.socket, &self.shared.tls) else { return None };
        let failed = |cause: &std::io::Error| {
            tracing::warn!("TLS with {} failed: {cause}", self.address.ip())
        };
        let (socket, scram) = tls.accept(plain).await.inspect_err(failed).ok()?;
        Some(Self { socket, scram, ..self })
    }

    async fn admit(&mut self, packet: BytesMut) -> Result<(Session, Mailbox)> {
        if matches!(self.socket, Either::Left(_)) && self.shared.is_tls_required {
            return Err(Refusal::new(
                SqlState::INVALID_AUTHORIZATION,
                "this server accepts only TLS connections",
                "Connect with sslmode=verify-full.",
            ));
        }
        let Parameters { user, database, mut settings } = parameters::read(packet, &mut self.out)?;
        // Refused at once, before either can write a dump that lacks the jobs.
        if let Ok(tool @ ("pg_dump" | "pg_dumpall")) = settings.get("application_name") {
            let hint = "Save a consistent copy with `jobwire backup`, or export rows with COPY.";
            return Err(Refusal::unsupported(tool, hint));
        }
        if matches!(self.socket, Either::Right(_)) {
            settings.record("ssl", "on".into());
        }
        let (services, address) = (&self.shared.services, self.address);
        let who = format!("user {}", quoted(&user));
        let connected = match self.authenticate(&user).await? {
            Some(proof) => services.queue.connect(Credentials { user, proof, database, address }),
            None => Err(Error::BadLogin),
        };
        if matches!(connected, Err(Error::BadLogin)) {
            // The name is left out, as people type their password there by mistake.
            tracing::warn!("password authentication failed for a client at {}", address.ip());
            self.out.clear();
        }
        let (client, mailbox) = connected.map_err(Refusal::during(who))?;
        let key = BackendKeyData::new(client.identity().number, SecretKey::I32(client.secret()));
        let session = Session::new(services.clone(), client, settings);
        backend::put(&mut self.out, &Authentication::Ok);
        backend::changed_settings(&mut self.out, None, session.settings());
        backend::put(&mut self.out, &key);
        Ok((session, mailbox))
    }

    /// Asks for a password, if there are users. `None` if it is wrong.
    async fn authenticate(&mut self, name: &str) -> Result<Option<Proof>> {
        let users = self.shared.services.queue.latest_users().await?;
        if !users.has_users() {
            return Ok(Some(Proof::None));
        }
        let verifier = scram::verifier_for(name, &users);
        let first = self.ask(Authentication::SASL(scram::mechanisms(&self.scram))).await?;
        let exchange = scram::Exchange::begin(&self.scram, &first[4..], &verifier)?;
        let last =
            self.ask(Authentication::SASLContinue(exchange.challenge.clone().into())).await?;
        let Some(signature) = exchange.finish(&last[4..])? else { return Ok(None) };
        backend::put(&mut self.out, &Authentication::SASLFinal(signature.into()));
        Ok(Some(Proof::Password(verifier)))
    }

    async fn ask(&mut self, request: Authentication) -> Result<BytesMut> {
        backend::put(&mut self.out, &request);
        self.send().await?;
        match self.socket.read_u8().await.map_err(gone)? {
            b'p' => self.read(4, "the password message").await,
            _ => Err(Refusal::malformed("expected SASL response")),
        }
    }

    /// A message with its length, which must be at least `least_bytes`.
    async fn read(&mut self, least_bytes: usize, what: &str) -> Result<BytesMut> {
        let length = self.socket.read_u32().await.map_err(gone)?;
        match length as usize {
            bytes if bytes < least_bytes => {
                Err(Refusal::malformed(format!("invalid length of {what}")))
            }
            bytes if bytes > MAX_LOGIN_MESSAGE_BYTES => {
                Err(Refusal::too_large(what, bytes, MAX_LOGIN_MESSAGE_BYTES))
            }
            bytes => {
                let mut message = BytesMut::zeroed(bytes);
                message[..4].copy_from_slice(&length.to_be_bytes());
                self.socket.read_exact(&mut message[4..]).await.map(|_| message).map_err(gone)
            }
        }
    }

    async fn send(&mut self) -> Result<()> {
        self.socket.write_all_buf(&mut self.out).await.map_err(gone)?;
        self.socket.flush().await.map_err(gone)
    }

    async fn refuse(mut self, refusal: Refusal) -> Option<Connection> {
        backend::fatal(&mut self.out, &refusal);
        let farewell = async {
            self.send().await.ok()?;
            self.socket.shutdown().await.ok()?;
            // Closing with input unread would reset the connection, and could lose the refusal.
            let mut unread = (&mut self.socket).take(MAX_LOGIN_MESSAGE_BYTES as u64);
            tokio::io::copy(&mut unread, &mut tokio::io::sink()).await.ok()
        };
        let _ = timeout(Duration::from_secs(1), farewell).await;
        None
    }
}
