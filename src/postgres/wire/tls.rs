//! The server's certificate, which can be replaced while it runs, and TLS handshakes.

use crate::net::pem::{certificates, private_key, provider};
use anyhow::{Context, Result, ensure};
use parking_lot::RwLock;
use pgwire::api::auth::sasl::scram::ScramServerAuth;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::UNIX_EPOCH;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{RootCertStore, ServerConfig};
use tokio_rustls::server::TlsStream;
use x509_cert::Certificate;
use x509_cert::der::pem::LineEnding;
use x509_cert::der::{Decode, Encode, EncodePem};

/// Where the certificate, its key and the clients' authority are.
#[derive(Clone)]
pub struct TlsFiles {
    pub cert: PathBuf,
    pub key: PathBuf,
    pub client_ca: Option<PathBuf>,
}

/// The loaded certificate, with the password exchange that is bound to it.
pub struct Tls {
    files: TlsFiles,
    pub is_required: bool,
    loaded: RwLock<(TlsAcceptor, ScramServerAuth)>,
    /// A handshake can take a millisecond, which the event loop cannot spare.
    handshakes: tokio::runtime::Handle,
}

impl Tls {
    pub fn new(
        files: TlsFiles,
        is_required: bool,
        handshakes: tokio::runtime::Handle,
    ) -> Result<Self> {
        // A client that could stay in the clear would never be asked for its certificate.
        let is_required = is_required || files.client_ca.is_some();
        Ok(Self { loaded: RwLock::new(load(&files)?), files, is_required, handshakes })
    }

    /// Open connections carry on. After a failure, the old certificate stays in use.
    pub fn reload(&self) -> Result<()> {
        let loaded = load(&self.files)?;
        *self.loaded.write() = loaded;
        Ok(())
    }

    pub(super) async fn accept(
        &self,
        socket: TcpStream,
    ) -> io::Result<(TlsStream<TcpStream>, ScramServerAuth)> {
        let (acceptor, scram) = self.loaded.read().clone();
        // Dropping the set ends a handshake that the client drags out.
        let mut task = tokio::task::JoinSet::new();
        task.spawn_on(acceptor.accept(socket), &self.handshakes);
        Ok((task.join_next().await.ok_or(io::ErrorKind::Interrupted)???, scram))
    }
}

fn load(TlsFiles { cert, key, client_ca }: &TlsFiles) -> Result<(TlsAcceptor, ScramServerAuth)> {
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
    let scram = scram_for(&certificate).with_context(unfit)?;
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(clients)
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, signer))));
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok((TlsAcceptor::from(Arc::new(config)), scram))
}

/// Offers channel binding only if the signature names a hash, as RFC 5929 needs. pgwire would guess
/// SHA-256 for Ed25519 or RSA-PSS, and libpq would then fail to log in.
fn scram_for(certificate: &Certificate) -> Result<ScramServerAuth> {
    // RSA with MD5, SHA-1, SHA-256, SHA-384 or SHA-512, and ECDSA with the last four.
    const NAMING_A_HASH: [&str; 9] = [
        "1.2.840.113549.1.1.4",
        "1.2.840.113549.1.1.5",
        "1.2.840.113549.1.1.11",
        "1.2.840.113549.1.1.12",
        "1.2.840.113549.1.1.13",
        "1.2.840.10045.4.1",
        "1.2.840.10045.4.3.2",
        "1.2.840.10045.4.3.3",
        "1.2.840.10045.4.3.4",
    ];
    let mut scram = ScramServerAuth::new();
    if NAMING_A_HASH.contains(&&*certificate.signature_algorithm().oid.to_string()) {
        scram.configure_certificate(certificate.to_pem(LineEnding::LF)?.as_bytes())?;
    }
    Ok(scram)
}
