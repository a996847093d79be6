//! The HTTP side: `/metrics`, `/healthz` and `/readyz`. It has a thread of its own, so that a
//! probe is answered however busy the event loop is.

mod metrics;
mod process;

use crate::queue::Queue;
use anyhow::{Context, Result};
use http_body_util::Full;
use hyper::body::Bytes;
use hyper::{Response, StatusCode, header, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::timeout;

const MAX_CONNECTIONS: usize = 64;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(20);
const READY_TIMEOUT: Duration = Duration::from_secs(5);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Apart from [`start`], so that the port is bound before the process gives up its rights.
pub fn bind(address: &str) -> Result<TcpListener> {
    TcpListener::bind(address).with_context(|| format!("cannot serve metrics on {address}"))
}

/// Serves on a new thread, for as long as the process runs.
pub fn start(listener: TcpListener, queue: Arc<Queue>) -> Result<()> {
    tracing::info!("metrics are at http://{}/metrics", listener.local_addr()?);
    listener.set_nonblocking(true)?;
    let event_loop = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = {
        let _inside = event_loop.enter();
        tokio::net::TcpListener::from_std(listener)?
    };
    std::thread::spawn(move || event_loop.block_on(serve(listener, queue)));
    Ok(())
}

async fn serve(listener: tokio::net::TcpListener, queue: Arc<Queue>) {
    let mut connections = JoinSet::new();
    loop {
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let queue = queue.clone();
        let service = service_fn(move |request: hyper::Request<_>| {
            answer(request.uri().path().to_owned(), queue.clone())
        });
        let connection =
            http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(socket), service);
        connections.spawn(timeout(CONNECTION_TIMEOUT, connection));
    }
}

async fn answer(path: String, queue: Arc<Queue>) -> hyper::http::Result<Response<Full<Bytes>>> {
    let plain = "text/plain; charset=utf-8";
    let unavailable = |why: &str| (StatusCode::SERVICE_UNAVAILABLE, plain, format!("{why}\n"));
    let (status, kind, body) = match path.as_str() {
        "/healthz" => (StatusCode::OK, plain, "ok\n".into()),
        "/readyz" if queue.check_open().is_err() => {
            unavailable("out of touch with a majority, or catching up")
        }
        "/readyz" if !queue.is_restored() => unavailable("the jobs are being read from disk"),
        "/readyz" => match timeout(READY_TIMEOUT, queue.ping()).await {
            Ok(Ok(())) => (StatusCode::OK, plain, "ok\n".into()),
            Ok(Err(_)) => unavailable("the server is stopping"),
            Err(_) => unavailable("a commit has not finished in 5 s"),
        },
        "/metrics" => match metrics::render(&queue).await {
            Ok(text) => (StatusCode::OK, OPEN_METRICS, text),
            Err(cause) => unavailable(&format!("{cause:#}")),
        },
        _ => (StatusCode::NOT_FOUND, plain, "try /metrics, /healthz or /readyz\n".into()),
    };
    Response::builder().status(status).header(header::CONTENT_TYPE, kind).body(body.into())
}
