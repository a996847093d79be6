//! How a command reaches a running server.
//!
//! The flags, a [`Remote`], are resolved once to an [`Endpoint`], which opens each [`Connection`].
//! A setting comes from the first that has it: a flag, the URL, a `PG*` variable, or the default.

mod certificate;
mod password_file;
mod settings;
mod tls;

use anyhow::{Context, Result, anyhow};
use itertools::Itertools;
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_postgres::config::LoadBalanceHosts;
use tokio_postgres::{AsyncMessage, Client, Config, Notification};
use tokio_postgres_rustls::MakeRustlsConnect;

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Remote {
    /// The server, as psql takes it. PG* variables fill in the rest [default: postgres://jobwire@127.0.0.1:7432]
    #[arg(long, env = "JOBWIRE_URL", hide_env_values = true)]
    url: Option<String>,

    /// Use TLS, and check the server's certificate and name against this authority, in PEM
    #[arg(long, value_name = "FILE")]
    tls_ca: Option<String>,

    /// The client's certificate, for mutual TLS
    #[arg(long, value_name = "FILE")]
    tls_cert: Option<String>,

    /// The client's private key
    #[arg(long, value_name = "FILE")]
    tls_key: Option<String>,
}

/// A server's address, with all that logging in to it takes.
pub struct Endpoint {
    /// The host and the port, for people.
    pub name: String,
    /// The URL that was given, with whatever else psql would need to reach the same server.
    pub url: String,
    /// One for each host, so that each gets its own password and its own time to answer.
    hosts: Vec<Config>,
    tls: MakeRustlsConnect,
}

/// An open session, with a task that reads its socket.
pub struct Connection {
    pub client: Client,
    /// Bounded by the session's prefetch. It closes with the connection, after any error.
    pub notifications: mpsc::UnboundedReceiver<Result<Notification, tokio_postgres::Error>>,
    /// Dropping this closes the socket, which a server that has vanished never would.
    _reader: JoinSet<()>,
}

impl Remote {
    /// `command` is shown to the server as the application's name.
    pub fn endpoint(&self, command: &str) -> Result<Endpoint> {
        let url = self.url.as_deref().unwrap_or_default();
        let mut settings = settings::read(url, |name| std::env::var(name).ok())
            .context("--url or a PG* variable cannot be used")?;
        let verify = self.tls_ca.as_ref().map(|_| "verify-full".into());
        for (key, flag) in [
            ("sslmode", &verify),
            ("sslrootcert", &self.tls_ca),
            ("sslcert", &self.tls_cert),
            ("sslkey", &self.tls_key),
        ] {
            if let Some(value) = flag {
                settings.insert(key.into(), value.clone());
            }
        }
        let host = settings.get("hostaddr").cloned().unwrap_or("127.0.0.1".into());
        for (key, default) in [
            ("host", host.as_str()),
            ("port", "7432"),
            ("user", "jobwire"),
            ("connect_timeout", "10"),
            ("application_name", &format!("jobwire {command}")),
        ] {
            settings.entry(key.into()).or_insert(default.into());
        }
        // With an authority and no mode, psql would not check the name.
        if settings.contains_key("sslrootcert") {
            settings.entry("sslmode".into()).or_insert("verify-full".into());
        }
        let url = settings::completed(url, &settings)?;
        let (ssl_mode, tls) = tls::configure(&mut settings)?;
        let passwords = password_file::read(settings.remove("passfile"));
        let mut hosts = Vec::new();
        for host in settings::for_each_host(&settings)? {
            let keywords = host.iter().map(|(key, value)| settings::keyword(key, value));
            let mut config: Config = keywords.format(" ").to_string().parse()?;
            config.ssl_mode(ssl_mode);
            if !host.contains_key("password")
                && let Some(password) = password_file::find(&passwords, &host)
            {
                config.password(password);
            }
            hosts.push(config);
        }
        Ok(Endpoint { name: format!("{}:{}", settings["host"], settings["port"]), url, hosts, tls })
    }
}

impl Endpoint {
    /// Tries each host in turn. If none will do, it gives the last one's error.
    pub async fn connect(&self) -> Result<Connection> {
        let mut hosts = self.hosts.iter().collect_vec();
        if hosts.iter().any(|host| host.get_load_balance_hosts() == LoadBalanceHosts::Random) {
            fastrand::shuffle(&mut hosts);
        }
        let mut cause = anyhow!("no host is given");
        for host in hosts {
            // The driver's own limit ends once the socket is open, which a frozen server allows.
            let limit = host.get_connect_timeout().copied().unwrap_or(Duration::MAX);
            cause = match tokio::time::timeout(limit, self.log_in(host)).await {
                Ok(Ok(connection)) => return Ok(connection),
                Ok(Err(cause)) => cause,
                Err(_) => anyhow!("it did not answer within connect_timeout"),
            };
        }
        let hint = match format!("{cause:#}") {
            text if text.contains("password missing") => " without a password; set PGPASSWORD",
            text if text.contains("CertificateRequired") => {
                " without a client certificate; give --tls-cert and --tls-key"
            }
            _ => "",
        };
        Err(cause.context(format!("cannot connect to {}{hint}", self.name)))
    }

    async fn log_in(&self, host: &Config) -> Result<Connection> {
        let (client, mut socket) = host.connect(self.tls.clone()).await?;
        let (sender, notifications) = mpsc::unbounded_channel();
        let mut reader = JoinSet::new();
        reader.spawn(async move {
            while let Some(message) = std::future::poll_fn(|cx| socket.poll_message(cx)).await {
                match message {
                    Ok(AsyncMessage::Notification(notification)) => {
                        let _ = sender.send(Ok(notification));
                    }
                    Ok(_) => {}
                    Err(cause) => {
                        let _ = sender.send(Err(cause));
                        return;
                    }
                }
            }
        });
        Ok(Connection { client, notifications, _reader: reader })
    }
}

/// A runtime on the calling thread, which is all that a tool needs.
pub fn event_loop() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}
