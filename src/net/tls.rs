//! The server's certificate, which can be replaced while it runs, and TLS handshakes.

use super::Socket;
use super::pem::{certificates, private_key, provider};
use anyhow::{Context, Result, ensure};
use parking_lot::RwLock;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::UNIX_EPOCH;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{RootCertStore, ServerConfig};
use x509_cert::Certificate;
use x509_cert::der::{Decode, Encode};

/// Where the certificate, its key and the clients' authority are.
#[derive(Clone)]
pub struct TlsFiles {
    pub cert: PathBuf,
    pub key: PathBuf,
    pub client_ca: Option<PathBuf>,
}

/// What a protocol adds to TLS.
pub struct TlsProtocol<T> {
    /// Its name in a handshake.
    pub alpn: Option<&'static [u8]>,
    /// Makes what each connection is to know of the certificate that it was shown.
    pub bind: fn(&Certificate) -> Result<T>,
}

/// The loaded certificate, for one protocol.
pub struct Tls<T> {
    files: TlsFiles,
    protocol: TlsProtocol<T>,
    loaded: RwLock<(TlsAcceptor, T)>,
    /// A handshake can take a millisecond, which the event loop cannot spare.
    handshakes: tokio::runtime::Handle,
}

impl<T: Clone> Tls<T> {
    pub fn new(
        files: TlsFiles,
        protocol: TlsProtocol<T>,
        handshakes: tokio::runtime::Handle,
    ) -> Result<Self> {
        Ok(Self { loaded: RwLock::new(load(&files, &protocol)?), files, protocol, handshakes })
    }

    /// Open connections carry on. After a failure, the old certificate stays in use.
    pub fn reload(&self) -> Result<()> {
        let loaded = load(&self.files, &self.protocol)?;
        *self.loaded.write() = loaded;
        Ok(())
    }

    pub async fn accept(&self, socket: TcpStream) -> io::Result<(Socket, T)> {
        let (acceptor, bound) = self.loaded.read().clone();
        // Dropping the set ends a handshake that the client drags out.
        let mut task = tokio::task::JoinSet::new();
        task.spawn_on(acceptor.accept(socket), &self.handshakes);
        let stream = task.join_next().await.ok_or(io::ErrorKind::Interrupted)???;
        Ok((Socket::Right(Box::new(stream)), bound))
    }
}

fn load<T>(files: &TlsFiles, protocol: &TlsProtocol<T>) -> Result<(TlsAcceptor, T)> {
    let TlsFiles { cert, key, client_ca } = files;
    let (chain, private, provider) = (certificates(cert)?, private_key(key)?, provider());
    let clients = match client_ca {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(path) => {
            let (mut roots, unfit) = (RootCertStore::empty(), || {
                format!("cannot use the certificate {}", path.display())
            });
            certificates(path)?
                .into_iter()
                .try_for_each(|root| roots.add(root))
                .with_context(unfit)?;
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                .build()
                .with_context(unfit)?
        }
    };
    let unfit =
        || format!("cannot use the certificate {} with the key {}", cert.display(), key.display());
    let signer = provider
        .key_provider
        .load_private_key(private)
        .with_context(|| format!("{} is not an RSA, P-256, P-384 or Ed25519 key", key.display()))?;
    // rustls's own check cannot read version 1 certificates, which PostgreSQL's manual has people make.
    let certificate = Certificate::from_der(&chain[0]).with_context(unfit)?;
    let public =
        certificate.tbs_certificate().subject_public_key_info().to_der().with_context(unfit)?;
    ensure!(
        signer.public_key().is_none_or(|own| *own == *public),
        "{}: they do not match",
        unfit()
    );
    if certificate.tbs_certificate().validity().not_after.to_unix_duration()
        < UNIX_EPOCH.elapsed()?
    {
        tracing::warn!("the certificate {} has expired", cert.display());
    }
    let bound = (protocol.bind)(&certificate).with_context(unfit)?;
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(clients)
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, signer))));
    config.alpn_protocols = protocol.alpn.iter().map(|name| name.to_vec()).collect();
    Ok((TlsAcceptor::from(Arc::new(config)), bound))
}
