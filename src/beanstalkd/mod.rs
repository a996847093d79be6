//! beanstalkd's text protocol, as version 1.12 speaks it, over `queue::Client`.
//!
//! A *tube* is a queue, and a *reservation* is a loan: see `queue::job::loan`.
//!
//! | Part | Job |
//! |---|---|
//! | `wire` | Cuts bytes into requests, and keeps replies in order while their commits are under way. |
//! | `session` | Carries out one connection's requests. |
//! | `body` | Turns any bytes into a payload, and back. |
//! | `roster` | Counts this node's connections and commands, and what they do with each tube. |

pub mod body;
mod roster;
mod session;
pub mod wire;

pub use body::MAX_JOB_BYTES;

use crate::net::{PeerWatch, Socket, Tls};
use crate::queue::{self, Client, Credentials, Mailbox, Proof, Queue};
use parking_lot::Mutex;
use roster::Roster;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tokio::net::TcpStream;

/// What SQL shows as the user and the application of these clients.
const NAME: &str = "beanstalkd";

/// How the port treats its clients.
pub struct Settings {
    pub database: String,
    pub is_durable: bool,
    pub max_job_bytes: usize,
    pub tls: Option<Arc<Tls<()>>>,
    pub handshake_timeout: Duration,
}

/// What all connections share.
pub struct Service {
    queue: Arc<Queue>,
    pub settings: Settings,
    roster: Mutex<Roster>,
    is_draining: AtomicBool,
    started: Instant,
    /// Tells this start of the server from others.
    instance: u64,
}

impl Service {
    pub fn new(queue: Arc<Queue>, settings: Settings) -> Self {
        Self {
            queue,
            settings,
            roster: Mutex::default(),
            is_draining: false.into(),
            started: Instant::now(),
            instance: fastrand::u64(..),
        }
    }

    /// Refuses new jobs from now on.
    pub fn drain(&self) {
        self.is_draining.store(true, Relaxed);
    }

    fn is_draining(&self) -> bool {
        self.is_draining.load(Relaxed)
    }

    async fn secure(&self, socket: TcpStream) -> std::io::Result<Socket> {
        let Some(tls) = &self.settings.tls else { return Ok(Socket::Left(socket)) };
        Ok(tokio::time::timeout(self.settings.handshake_timeout, tls.accept(socket)).await??.0)
    }

    async fn connect(&self, address: SocketAddr) -> queue::Result<(Client, Mailbox)> {
        self.queue.latest_users().await?;
        let (user, database) = (NAME.into(), self.settings.database.clone());
        let (mut client, mailbox) =
            self.queue.connect(Credentials { user, proof: Proof::Guest, database, address })?;
        client.set_durable(self.settings.is_durable);
        client.vouch_for_json();
        client.activity().name = NAME.into();
        client.activity().state = "idle";
        Ok((client, mailbox))
    }
}

/// Talks to one client until it leaves, or the engine stops. The protocol has no way to say why a
/// client is turned away, so that goes to the log.
pub async fn serve(socket: TcpStream, peer: PeerWatch, service: Arc<Service>) {
    let address = peer.address;
    let admit = async {
        let socket = service.secure(socket).await?;
        anyhow::Ok((socket, service.connect(address).await?))
    };
    match Box::pin(admit).await {
        Ok((socket, (client, mailbox))) => {
            let link = wire::Link::new(socket, peer, mailbox, &client, &service.settings);
            session::Session::new(client, link, service).run().await;
        }
        Err(cause) => tracing::warn!("refused a beanstalkd client at {}: {cause}", address.ip()),
    }
}
