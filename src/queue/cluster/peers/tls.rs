//! Mutual TLS between nodes. Each must have a certificate from the cluster's own authority.

use super::socket::{TcpStream, is_private};
use crate::net::pem::{certificates, private_key, provider};
use anyhow::{Context, Result, ensure};
use parking_lot::RwLock;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

/// The PEM files of a node's certificate, of its key, and of the cluster's authority.
#[derive(Clone)]
pub struct PeerFiles {
    pub cert: PathBuf,
    pub key: PathBuf,
    pub ca: PathBuf,
}

/// A connection, with TLS or without.
pub trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

/// How a node secures its connections. Its clones share one certificate. `None` is no TLS.
#[derive(Clone)]
pub struct Security(Option<Arc<Tls>>);

struct Tls {
    files: PeerFiles,
    ends: RwLock<Ends>,
}

type Ends = (TlsAcceptor, TlsConnector);

impl Tls {
    fn reload(&self) -> Result<()> {
        let ends = self.files.load()?;
        *self.ends.write() = ends;
        Ok(())
    }
}

impl PeerFiles {
    fn load(&self) -> Result<Ends> {
        let Self { cert, key, ca } = self;
        let chain = certificates(cert)?;
        let private = private_key(key)?;
        let authorities = certificates(ca)?;
        let configure = || {
            let mut roots = RootCertStore::empty();
            for root in authorities {
                roots.add(root)?;
            }
            let roots = Arc::new(roots);
            let clients = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider());
            let server = ServerConfig::builder_with_provider(provider())
                .with_safe_default_protocol_versions()?
                .with_client_cert_verifier(clients.build()?)
                .with_single_cert(chain.clone(), private.clone_key())?;
            let client = ClientConfig::builder_with_provider(provider())
                .with_safe_default_protocol_versions()?
                .with_root_certificates(roots)
                .with_client_auth_cert(chain, private)?;
            anyhow::Ok((Arc::new(server).into(), Arc::new(client).into()))
        };
        configure().with_context(|| format!("cannot use the certificate {}", cert.display()))
    }
}

impl Security {
    pub fn new(files: Option<&PeerFiles>) -> Result<Self> {
        let Some(files) = files else { return Ok(Self(None)) };
        let tls = Tls { files: files.clone(), ends: RwLock::new(files.load()?) };
        Ok(Self(Some(Arc::new(tls))))
    }

    /// Reads the files again, for the connections that are made from now on. `None` without TLS.
    pub fn reload(&self) -> Option<Result<()>> {
        Some(self.0.as_ref()?.reload())
    }

    fn ends(&self) -> Option<Ends> {
        self.0.as_ref().map(|tls| tls.ends.read().clone())
    }

    /// Without TLS, refuses any address but loopback.
    pub fn check(&self, address: SocketAddr) -> Result<()> {
        ensure!(
            self.0.is_some() || is_private(address),
            "{address} is beyond loopback, so it needs --peer-cert, --peer-key and --peer-ca"
        );
        Ok(())
    }

    pub async fn accept(&self, socket: TcpStream) -> Result<Box<dyn Stream>> {
        socket.set_nodelay(true)?;
        Ok(match self.ends() {
            Some((acceptor, _)) => Box::new(acceptor.accept(socket).await?),
            None => Box::new(socket),
        })
    }

    pub async fn connect(&self, address: &str) -> Result<Box<dyn Stream>> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        self.check(socket.peer_addr()?)?;
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        let name = host.trim_matches(['[', ']']).to_owned().try_into()?;
        Ok(match self.ends() {
            Some((_, connector)) => Box::new(connector.connect(name, socket).await?),
            None => Box::new(socket),
        })
    }
}
