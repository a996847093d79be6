//! PostgreSQL's own part in TLS: its name in a handshake, and channel binding.

use crate::net::{self, TlsProtocol};
use anyhow::Result;
use pgwire::api::auth::sasl::scram::ScramServerAuth;
use x509_cert::Certificate;
use x509_cert::der::EncodePem;
use x509_cert::der::pem::LineEnding;

/// The loaded certificate, with the password exchange that is bound to it.
pub type Tls = net::Tls<ScramServerAuth>;

pub const TLS_PROTOCOL: TlsProtocol<ScramServerAuth> =
    TlsProtocol { alpn: Some(b"postgresql"), bind: scram_for };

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
