//! libpq's `sslmode`, on rustls.
//!
//! rustls's own verifier always checks both the chain and the name. libpq's modes may check only
//! the chain, or neither, so this has a verifier of its own.

use super::certificate::{is_current, name_fits, names_for};
use super::settings::Settings;
use crate::net::pem::{certificates, private_key, provider};
use anyhow::{Context, Result, bail, ensure};
use std::sync::Arc;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client,
};
use x509_cert::Certificate;
use x509_cert::der::{Decode, Encode};

#[derive(Debug)]
struct Verifier {
    /// With none, any certificate will do.
    trusted: Vec<CertificateDer<'static>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

/// A file that libpq uses without being told to, if it exists.
fn default_file(name: &str) -> Option<String> {
    let path = std::env::home_dir()?.join(".postgresql").join(name);
    path.exists().then(|| path.to_string_lossy().into())
}

/// Takes its own keywords out of `settings`.
pub fn configure(settings: &mut Settings) -> Result<(SslMode, MakeRustlsConnect)> {
    let [mode, authority, cert, key] =
        ["sslmode", "sslrootcert", "sslcert", "sslkey"].map(|key| settings.remove(key));
    let mode = mode.unwrap_or("prefer".into());
    let is_system = authority.as_deref() == Some("system");
    ensure!(!is_system || mode == "verify-full", "sslrootcert=system needs sslmode=verify-full");
    let default_file = |name| default_file(name).filter(|_| mode != "disable");
    let authority = authority.or_else(|| default_file("root.crt"));
    let ssl_mode = match (mode.as_str(), &authority) {
        ("disable", _) => SslMode::Disable,
        ("allow" | "prefer", _) => SslMode::Prefer,
        ("require", _) | ("verify-ca" | "verify-full", Some(_)) => SslMode::Require,
        ("verify-ca" | "verify-full", None) => bail!("sslmode={mode} needs --tls-ca"),
        _ => bail!("sslmode is one of disable, prefer, require, verify-ca and verify-full"),
    };
    if let (Some(_), Some(path)) = (&authority, default_file("root.crl")) {
        bail!("revocation lists are not supported, and there is one in {path}");
    }
    let mut trusted = Vec::new();
    let mut roots = RootCertStore::empty();
    if is_system {
        trusted = rustls_native_certs::load_native_certs().certs;
        let (added, _) = roots.add_parsable_certificates(trusted.iter().cloned());
        ensure!(added > 0, "the system has no certificate authorities; install ca-certificates");
    } else if let Some(path) = authority {
        trusted = certificates(path.as_ref())?;
        for root in &trusted {
            roots
                .add(root.clone())
                .with_context(|| format!("cannot use the certificate {path}"))?;
        }
    }
    let algorithms = provider().signature_verification_algorithms;
    let verifier = Verifier { trusted, checks_name: mode == "verify-full", algorithms };
    let config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let cert = cert.or_else(|| default_file("postgresql.crt"));
    let key = key.or_else(|| default_file("postgresql.key").filter(|_| cert.is_some()));
    let config = match (cert, key) {
        (Some(cert), Some(key)) => config
            .with_client_auth_cert(certificates(cert.as_ref())?, private_key(key.as_ref())?)
            .with_context(|| format!("cannot use the certificate {cert} with the key {key}"))?,
        (None, None) => config.with_no_client_auth(),
        _ => bail!("give both --tls-cert and --tls-key, or neither"),
    };
    Ok((ssl_mode, MakeRustlsConnect::new(config)))
}

fn refusal(fault: &str) -> Error {
    Error::General(format!("the server's certificate {fault}"))
}

/// Says in a user's words why a chain was refused.
fn explain(cause: Error) -> Error {
    let anew = "issue it again with `-addext subjectAltName=DNS:HOST -addext basicConstraints=CA:FALSE`, \
        or give that certificate itself as --tls-ca";
    match format!("{cause:?}") {
        text if text.contains("UnknownIssuer") => {
            refusal("is not from an authority in --tls-ca, or that has expired (UnknownIssuer)")
        }
        text if text.contains("UnsupportedCertVersion") => {
            refusal(&format!("is of X.509 version 1, whose chain cannot be checked; {anew}"))
        }
        text if text.contains("CaUsedAsEndEntity") => {
            refusal(&format!("is marked as an authority's; {anew}"))
        }
        text if text.contains("UnsupportedSignatureAlgorithm") => refusal(
            "is signed in a way that is not supported; use RSA, P-256, P-384 or Ed25519, with SHA-256",
        ),
        _ => cause,
    }
}

impl Verifier {
    fn verify_chain(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        now: UnixTime,
    ) -> Result<(), Error> {
        // rustls would trust an authority whatever its dates.
        let current = self
            .trusted
            .iter()
            .filter(|root| Certificate::from_der(root).map_or(true, |root| is_current(&root, now)));
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(current.cloned());
        let (own, all) = (ParsedCertificate::try_from(own)?, self.algorithms.all);
        client::verify_server_cert_signed_by_trust_anchor(&own, &roots, chain, now, all)
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.trusted.is_empty() {
            return Ok(ServerCertVerified::assertion());
        }
        let read = Certificate::from_der(own).map_err(|_| CertificateError::BadEncoding)?;
        if !is_current(&read, now) {
            return Err(refusal("has expired, or is not valid yet"));
        }
        // A self-signed certificate is often its own authority, which rustls would refuse.
        if !self.trusted.iter().any(|trusted| trusted == own) {
            self.verify_chain(own, chain, now).map_err(explain)?;
        }
        let host = name.to_str();
        let names = names_for(&read, &host);
        if self.checks_name && !names.iter().any(|name| name_fits(name, &host)) {
            return Err(refusal(&format!("is not valid for name {host:?}, but for {names:?}")));
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, own, signature, &self.algorithms)
    }

    /// rustls cannot find the key in a version 1 certificate, which the server may have.
    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = Certificate::from_der(own)
            .and_then(|own| own.tbs_certificate().subject_public_key_info().to_der())
            .map_err(|_| CertificateError::BadEncoding)?;
        crypto::verify_tls13_signature_with_raw_key(
            message,
            &key.into(),
            signature,
            &self.algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
