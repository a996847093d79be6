//! Certificates and keys in files, for the server and for the tools.

use anyhow::{Context, Result, ensure};
use std::path::Path;
use std::sync::Arc;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// The cryptography behind every use of TLS.
pub fn provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "the other provider is a large C library, for post-quantum keys")]
    Arc::new(tokio_rustls::rustls::crypto::ring::default_provider())
}

pub fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_file(path)
        .with_context(|| format!("cannot read an unencrypted PEM key from {}", path.display()))
}

/// All that the file holds, in order. There is at least one.
pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let found = read.with_context(|| format!("cannot read the certificate {}", path.display()))?;
    ensure!(!found.is_empty(), "{} holds no certificate in PEM form", path.display());
    Ok(found)
}
