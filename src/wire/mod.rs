//! PostgreSQL connections: start-up, and the simple and extended query flows.
//!
//! pgwire does the start-up and encodes the rarer messages. Its own loop cannot push to an idle
//! client or notice a disconnect during a statement, so the loop is ours.

mod backend;
mod connection;
mod copy;
mod extended;
mod frontend;
mod inbox;
mod link;
mod outbox;
mod push;
mod registry;
mod simple;
mod startup;

pub use registry::Registry;

use crate::runtime::Handle;
use crate::session::Services;
use std::sync::Arc;
use tokio::net::TcpStream;

/// What all connections share.
pub struct Shared {
    pub engine: Handle,
    pub services: Arc<Services>,
    pub registry: Registry,
}

/// Talks to one client until it leaves, or the engine stops.
pub async fn serve(socket: TcpStream, shared: Arc<Shared>) {
    // Boxed, so that a connection does not carry its start-up's state around for life.
    if let Some((connection, _registration)) = Box::pin(startup::accept(socket, &shared)).await {
        connection.run().await;
    }
}
