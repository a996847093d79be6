//! PostgreSQL connections: start-up, and the simple and extended query flows.
//!
//! pgwire does SCRAM, and encodes and decodes every message but those that are sent for each job.
//! `frontend` and `backend` read and write those in place, without an allocation for each field.
//!
//! The connection's loop is ours. pgwire's cannot push to an idle client, start a statement while the
//! last one commits, or notice a disconnect during a statement.

mod backend;
mod connection;
mod copy;
mod extended;
pub mod frontend;
pub mod inbox;
mod link;
mod outbox;
pub mod parameters;
mod push;
pub mod scram;
mod simple;
mod startup;
mod tls;

pub use tls::{TLS_PROTOCOL, Tls};

use crate::net::{PeerWatch, Socket};
use crate::postgres::session::Services;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpStream;

/// What all connections share.
pub struct Shared {
    pub services: Arc<Services>,
    pub tls: Option<Tls>,
    pub is_tls_required: bool,
    pub login_timeout: Duration,
}

/// Talks to one client until it leaves, or the engine stops.
pub async fn serve(socket: TcpStream, peer: PeerWatch, shared: Arc<Shared>) {
    // Boxed, so that a connection does not carry its start-up's state around for life.
    if let Some(connection) = Box::pin(startup::accept(socket, peer, &shared)).await {
        connection.run().await;
    }
}
