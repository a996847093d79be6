//! How a command reaches a running server.

use crate::wire::{certificates, private_key, provider};
use anyhow::{Context, Result, ensure};
use std::path::PathBuf;
use tokio_postgres::config::SslMode;
use tokio_postgres::{Client, Config, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

#[derive(clap::Args)]
pub struct Remote {
    /// The server. The password can be in it, or in PGPASSWORD
    #[arg(
        long,
        env = "JOBWIRE_URL",
        hide_env_values = true,
        default_value = "postgres://jobwire@127.0.0.1:7432"
    )]
    url: String,

    /// Use TLS, and check the server's certificate and name against this authority, in PEM
    #[arg(long, value_name = "FILE")]
    tls_ca: Option<PathBuf>,

    /// The client's certificate, for mutual TLS
    #[arg(long, value_name = "FILE", requires_all = ["tls_ca", "tls_key"])]
    tls_cert: Option<PathBuf>,

    /// The client's private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

impl Remote {
    pub async fn connect(&self) -> Result<Client> {
        let mut config: Config = self
            .url
            .parse()
            .context("--url cannot be used; TLS is set by --tls-ca, and not in the URL")?;
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        let Some(authority) = &self.tls_ca else {
            ensure!(config.get_ssl_mode() != SslMode::Require, "TLS needs --tls-ca");
            let (client, connection) = config.connect(NoTls).await.context("cannot connect")?;
            tokio::spawn(connection);
            return Ok(client);
        };
        let mut roots = RootCertStore::empty();
        certificates(authority)?.into_iter().try_for_each(|root| roots.add(root))?;
        let tls = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let tls = match self.tls_cert.as_ref().zip(self.tls_key.as_ref()) {
            Some((cert, key)) => {
                tls.with_client_auth_cert(certificates(cert)?, private_key(key)?)?
            }
            None => tls.with_no_client_auth(),
        };
        let connecting = config.ssl_mode(SslMode::Require).connect(MakeRustlsConnect::new(tls));
        let (client, connection) = connecting.await.context("cannot connect")?;
        tokio::spawn(connection);
        Ok(client)
    }
}
