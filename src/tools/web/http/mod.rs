//! The dashboard's HTTP server.

mod address;
mod assets;
mod exchange;
mod guard;
mod login;
mod logins;

pub use address::PublicUrl;
pub use exchange::{Route, get, post};

use super::database::Database;
use super::pages;
use super::problem::{Problem, Result as Outcome};
use crate::net::Listener;
use crate::net::pem::{certificates, private_key, provider};
use crate::tools::remote::{Credentials, Endpoint};
use address::Address;
use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::extract::Extension;
use axum::http::StatusCode;
use axum::routing;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use logins::Logins;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;

/// Requests beyond this many wait, so that no crowd here uses up the server's connections.
const MAX_SESSIONS: usize = 32;
const MAX_SOCKETS: usize = 256;
/// For a handshake, for a request's head, for its body, and for a session to come free.
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_HEAD_BYTES: usize = 128 << 10;

pub struct Config {
    pub endpoint: Endpoint,
    pub listen: String,
    /// The certificate and its key.
    pub https: Option<(PathBuf, PathBuf)>,
    pub is_behind_proxy: bool,
    pub public_url: Option<PublicUrl>,
    pub query_timeout: Duration,
    pub login_lifetime: Duration,
}

/// What all requests share.
pub struct Site {
    endpoint: Endpoint,
    address: Address,
    query_timeout: Duration,
    logins: Logins,
    sessions: Arc<Semaphore>,
}

pub fn run(config: Config) -> Result<()> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(2).enable_all().build()?.block_on(serve(config))
}

async fn serve(config: Config) -> Result<()> {
    let listener =
        Listener::bind(&config.listen, MAX_SOCKETS, PATIENCE, tokio::runtime::Handle::current())
            .await?;
    let tls = config.https.as_ref().map(|(cert, key)| acceptor(cert, key)).transpose()?;
    let site = Arc::new(Site {
        address: Address::new(&config, listener.address()?)?,
        endpoint: config.endpoint,
        query_timeout: config.query_timeout,
        logins: Logins::new(config.login_lifetime),
        sessions: Arc::new(Semaphore::new(MAX_SESSIONS)),
    });
    // A server that is down now is asked again at each login.
    ensure!(
        !site.address.is_exposed || !site.has_users().await.is_ok_and(|has_users| !has_users),
        "{} has no users, so its dashboard keeps to loopback; add one with CREATE USER",
        site.endpoint.name
    );
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tracing::info!("the dashboard of {} is at {}", site.endpoint.name, site.address.url);
    let router = router(&site);
    loop {
        let (socket, peer) = tokio::select! {
            accepted = listener.accept() => accepted,
            _ = interrupt.recv() => return Ok(()),
            _ = terminate.recv() => return Ok(()),
        };
        let Ok(client) = socket.peer_addr() else { continue };
        let (router, tls) = (router.clone().layer(Extension(client)), tls.clone());
        tokio::spawn(async move {
            let _until_closed = peer;
            let Some(tls) = tls else { return converse(socket, router).await };
            if let Ok(Ok(socket)) = timeout(PATIENCE, tls.accept(socket)).await {
                converse(socket, router).await;
            }
        });
    }
}

fn router(site: &Arc<Site>) -> Router {
    let own = [
        ("/login", routing::get(login::show).post(login::log_in)),
        ("/logout", routing::post(login::log_out)),
        ("/assets/{name}", routing::get(assets::serve)),
    ];
    let mut router = Router::new();
    for (path, route) in own.into_iter().chain(pages::routes()) {
        router = router.route(&format!("{}{path}", site.address.prefix), route);
    }
    let guard = axum::middleware::from_fn_with_state(site.clone(), guard::guard);
    router.fallback(exchange::not_found).layer(guard).with_state(site.clone())
}

async fn converse(socket: impl AsyncRead + AsyncWrite + Unpin, router: Router) {
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(MAX_HEAD_BYTES);
    // An error is the browser's going away.
    let _ = builder.serve_connection(TokioIo::new(socket), TowerToHyperService::new(router)).await;
}

fn acceptor(cert: &Path, key: &Path) -> Result<TlsAcceptor> {
    let config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(certificates(cert)?, private_key(key)?)
        .context("--https-key is not the key of --https-cert")?;
    Ok(Arc::new(config).into())
}

impl Site {
    /// `None` if the server asks for a password, and there are no credentials.
    async fn connect(
        &self,
        credentials: Option<&Credentials>,
        database: Option<&str>,
    ) -> Outcome<Option<Database>> {
        let Ok(Ok(place)) = timeout(PATIENCE, self.sessions.clone().acquire_owned()).await else {
            let (message, hint) = ("the dashboard is busy with other requests", "Try again soon.");
            return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, message, hint));
        };
        let connection = self.endpoint.connect_as(credentials, database).await;
        let connection = connection.map_err(|error| Problem::of_connecting(&error))?;
        Ok(connection.map(|connection| Database::new(connection, place)))
    }

    /// A server that has none lets anyone in, under any name and password.
    async fn has_users(&self) -> Outcome<bool> {
        Ok(self.connect(None, Some("jobs")).await?.is_none())
    }
}
