//! From a new socket to a session: TLS, the start-up packet, and the password.

use super::connection::Connection;
use super::link::Link;
use super::parameters::{self, Parameters};
use super::{Shared, Socket, backend, scram};
use crate::expr::Identity;
use crate::job::Timestamp;
use crate::refusal::{Refusal, Result, SqlState, quoted};
use crate::runtime::{self, Mailbox};
use crate::session::Session;
use bytes::{Buf, BufMut, BytesMut};
use pgwire::messages::startup::{Authentication, BackendKeyData, SecretKey};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::either::Either;

const MAX_LOGIN_MESSAGE_BYTES: usize = 10 << 10;
const CANCEL_REQUEST: u32 = 80_877_102;
const SSL_REQUEST: u32 = 80_877_103;
const GSS_REQUEST: u32 = 80_877_104;
/// The first byte of a TLS handshake. As the start of a length it would be far too large.
const TLS_HANDSHAKE: u8 = 0x16;

/// A client that has not logged in yet. Nothing is read ahead, so no bytes that were sent in the
/// clear can pass for encrypted ones.
struct Stranger<'a> {
    socket: Socket,
    address: SocketAddr,
    shared: &'a Shared,
    /// What ties a password exchange to the TLS certificate.
    binding: Option<Arc<[u8]>>,
    out: BytesMut,
}

/// `None` if the client only came to cancel, or was turned away.
pub async fn accept(socket: TcpStream, shared: &Shared) -> Option<Connection> {
    let (address, deadline) = (socket.peer_addr().ok()?, Instant::now() + shared.login_timeout);
    let mut client = Stranger {
        socket: Either::Left(socket),
        address,
        shared,
        binding: None,
        out: BytesMut::new(),
    };
    let admitted = loop {
        match timeout_at(deadline, client.opening()).await.unwrap_or_else(|_| Err(too_slow(shared)))
        {
            Ok(Opening::Tls) => client = timeout_at(deadline, client.encrypt()).await.ok()??,
            Ok(Opening::Cancel { pid, secret }) => {
                shared.services.registry.cancel(pid, secret, &shared.services.engine);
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
    let mut link = Link::new(client.socket, mailbox, session.presence());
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

impl Stranger<'_> {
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
            let mut fields = &packet[4..];
            match fields.get_u32() {
                SSL_REQUEST if can_encrypt => {
                    self.out.put_u8(b'S');
                    return self.send().await.map(|()| Opening::Tls);
                }
                SSL_REQUEST | GSS_REQUEST => {
                    self.out.put_u8(b'N');
                    self.send().await?;
                }
                CANCEL_REQUEST => {
                    let (pid, secret) = fields
                        .try_get_i32()
                        .ok()
                        .zip(fields.try_get_i32().ok())
                        .unwrap_or_default();
                    return Ok(Opening::Cancel { pid, secret });
                }
                _ => return Ok(Opening::Login(packet)),
            }
        }
    }

    async fn encrypt(self) -> Option<Self> {
        let (Either::Left(plain), Some(tls)) = (self.socket, &self.shared.tls) else { return None };
        let failed = |cause: &std::io::Error| {
            tracing::warn!("TLS with {} failed: {cause}", self.address.ip())
        };
        let (stream, binding) = tls.accept(plain).await.inspect_err(failed).ok()?;
        Some(Self { socket: Either::Right(Box::new(stream)), binding, ..self })
    }

    async fn admit(&mut self, packet: BytesMut) -> Result<(Session, Mailbox)> {
        if matches!(self.socket, Either::Left(_))
            && self.shared.tls.as_ref().is_some_and(|tls| tls.is_required)
        {
            return Err(Refusal::new(
                SqlState::INVALID_AUTHORIZATION,
                "this server accepts only TLS connections",
                "Connect with sslmode=verify-full.",
            ));
        }
        let Parameters { user, database, settings } = parameters::read(packet, &mut self.out)?;
        self.shared.services.engine.await_users().await?;
        let account = self.authenticate(&user).await?;
        let identity = Identity {
            pid: 0,
            user,
            account,
            database,
            address: self.address,
            connected_at: runtime::now(),
        };
        let (session, mailbox) = Session::open(&self.shared.services, identity, settings)?;
        let presence = session.presence();
        backend::put(&mut self.out, &Authentication::Ok);
        backend::changed_settings(&mut self.out, None, session.settings());
        backend::put(
            &mut self.out,
            &BackendKeyData::new(presence.identity.pid, SecretKey::I32(presence.secret)),
        );
        Ok((session, mailbox))
    }

    /// Gives when the user was created, or `None` if there are no users and so everyone is trusted.
    async fn authenticate(&mut self, name: &str) -> Result<Option<Timestamp>> {
        let users = self.shared.services.engine.users.borrow().clone();
        if !users.has_users() && !self.shared.may_trust {
            return Err(Refusal::new(
                SqlState::INVALID_AUTHORIZATION,
                "there are no users, and this server does not trust the network",
                "Create a user through a node that listens on loopback.",
            ));
        }
        if !users.has_users() {
            return Ok(None);
        }
        let (verifier, binding) = (scram::verifier_for(name, &users), self.binding.clone());
        let first = self.ask(Authentication::SASL(scram::mechanisms(binding.is_some()))).await?;
        let exchange = scram::Exchange::begin(&first[4..], &verifier, binding.as_deref())?;
        let last =
            self.ask(Authentication::SASLContinue(exchange.challenge.clone().into())).await?;
        let signature = exchange.finish(&last[4..])?;
        // The password may have been changed while the client took its time.
        let user = self.shared.services.engine.users.borrow().user(name).cloned();
        let Some((signature, user)) =
            signature.zip(user.filter(|user| user.verifier.as_ref() == Some(&verifier)))
        else {
            // The name is left out, as people type their password there by mistake.
            tracing::warn!("password authentication failed for a client at {}", self.address.ip());
            let message = format!("password authentication failed for user {}", quoted(name));
            return Err(Refusal::new(
                SqlState::INVALID_PASSWORD,
                message,
                "Check the user name and the password.",
            ));
        };
        backend::put(&mut self.out, &Authentication::SASLFinal(signature.into()));
        Ok(Some(user.created_at))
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
