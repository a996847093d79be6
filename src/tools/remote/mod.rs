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
use settings::Settings;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_postgres::config::LoadBalanceHosts;
use tokio_postgres::{AsyncMessage, Client, Config, Notification};
use tokio_postgres_rustls::MakeRustlsConnect;

/// How the driver's error ends. It has no kind of its own.
const PASSWORD_MISSING: &str = "password missing";
const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);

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
    /// The host that last let [`Endpoint::connect_as`] in.
    last_good: AtomicUsize,
    tls: MakeRustlsConnect,
}

/// What a person logs in with.
#[derive(Clone)]
pub struct Credentials {
    pub user: String,
    pub password: String,
}

/// An open session, with a task that reads its socket.
pub struct Connection {
    pub client: Client,
    /// Bounded by the session's prefetch. It closes with the connection, after any error.
    pub notifications: mpsc::UnboundedReceiver<Result<Notification, tokio_postgres::Error>>,
    /// Dropping this closes the socket, which a server that has vanished never would.
    _reader: JoinSet<()>,
    tls: MakeRustlsConnect,
}

impl Remote {
    /// `command` is shown to the server as the application's name.
    pub fn endpoint(&self, command: &str) -> Result<Endpoint> {
        self.resolve(command, variable, true)
    }

    /// For a tool that acts for others. It has no password from the URL, a variable or a file.
    pub fn endpoint_without_password(&self, command: &str) -> Result<Endpoint> {
        self.resolve(command, variable, false)
    }

    /// For a tool that also connects to a PostgreSQL, which the `PG*` variables then describe.
    pub fn endpoint_without_variables(&self, command: &str) -> Result<Endpoint> {
        self.resolve(command, |name| variable(name).filter(|_| name == "PGPASSFILE"), true)
    }

    fn resolve(
        &self,
        command: &str,
        variable: fn(&str) -> Option<String>,
        has_password: bool,
    ) -> Result<Endpoint> {
        let url = self.url.as_deref().unwrap_or_default();
        let mut settings =
            settings::read(url, variable).context("--url or a PG* variable cannot be used")?;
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
        settings.entry("port".into()).or_insert("7432".into());
        settings.entry("user".into()).or_insert("jobwire".into());
        Endpoint::new(url, settings, command, has_password)
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

impl Endpoint {
    /// A real PostgreSQL, which has another port and no usual user.
    pub fn of_postgres(url: &str, command: &str) -> Result<Self> {
        let mut settings =
            settings::read(url, variable).context("--from or a PG* variable cannot be used")?;
        settings.entry("port".into()).or_insert("5432".into());
        settings.entry("user".into()).or_insert(variable("USER").unwrap_or("postgres".into()));
        Self::new(url, settings, command, true)
    }

    fn new(url: &str, mut settings: Settings, command: &str, has_password: bool) -> Result<Self> {
        let host = settings.get("hostaddr").cloned().unwrap_or("127.0.0.1".into());
        for (key, default) in [
            ("host", host.as_str()),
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
        let password_file = settings.remove("passfile");
        let passwords =
            if has_password { password_file::read(password_file) } else { Default::default() };
        settings.retain(|key, _| has_password || key != "password");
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
        let name = format!("{}:{}", settings["host"], settings["port"]);
        Ok(Self { name, url, hosts, last_good: 0.into(), tls })
    }

    /// Tries each host in turn. If none will do, it gives the last one's error.
    pub async fn connect(&self) -> Result<Connection> {
        let mut hosts = self.hosts.iter().collect_vec();
        if hosts.iter().any(|host| host.get_load_balance_hosts() == LoadBalanceHosts::Random) {
            fastrand::shuffle(&mut hosts);
        }
        let mut cause = anyhow!("no host is given");
        for host in hosts {
            cause = match self.log_in(host).await {
                Ok(connection) => return Ok(connection),
                Err(cause) => cause,
            };
        }
        let hint = match format!("{cause:#}") {
            text if text.contains(PASSWORD_MISSING) => " without a password; set PGPASSWORD",
            text if text.contains("CertificateRequired") => {
                " without a client certificate; give --tls-cert and --tls-key"
            }
            _ => "",
        };
        Err(cause.context(format!("cannot connect to {}{hint}", self.name)))
    }

    /// For many short sessions: it starts with the host that answered last, and takes any node's word
    /// that a login is refused. Gives `None` if the server wants a password, and there is none.
    pub async fn connect_as(
        &self,
        credentials: Option<&Credentials>,
        database: Option<&str>,
    ) -> Result<Option<Connection>> {
        let hosts = self.hosts.iter().enumerate().cycle().skip(self.last_good.load(Relaxed));
        let mut cause = anyhow!("no host is given");
        for (index, host) in hosts.take(self.hosts.len()) {
            let mut host = host.clone();
            if let Some(Credentials { user, password }) = credentials {
                host.user(user).password(password);
            }
            if let Some(database) = database {
                host.dbname(database);
            }
            cause = match self.log_in(&host).await {
                Ok(connection) => {
                    self.last_good.store(index, Relaxed);
                    return Ok(Some(connection));
                }
                Err(cause) if format!("{cause:#}").ends_with(PASSWORD_MISSING) => return Ok(None),
                Err(cause) => cause,
            };
            let code = cause.downcast_ref().and_then(tokio_postgres::Error::code);
            if code.is_some_and(|code| ["28P01", "3D000", "42501"].contains(&code.code())) {
                break;
            }
        }
        Err(cause.context(format!("cannot connect to {}", self.name)))
    }

    /// The one that the URL names.
    pub fn database(&self) -> Option<&str> {
        self.hosts.first()?.get_dbname()
    }

    async fn log_in(&self, host: &Config) -> Result<Connection> {
        // The driver's own limit ends once the socket is open, which a frozen server allows.
        let limit = host.get_connect_timeout().copied().unwrap_or(Duration::MAX);
        let connected = tokio::time::timeout(limit, host.connect(self.tls.clone())).await;
        let (client, mut socket) =
            connected.map_err(|_| anyhow!("it did not answer within connect_timeout"))??;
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
        Ok(Connection { client, notifications, _reader: reader, tls: self.tls.clone() })
    }
}

impl Connection {
    /// Asks the server to stop the statement that is running. It may outlive the connection.
    pub fn cancel(&self) -> impl Future<Output = ()> + use<> {
        let (token, tls) = (self.client.cancel_token(), self.tls.clone());
        async move {
            let _ = tokio::time::timeout(CANCEL_TIMEOUT, token.cancel_query(tls)).await;
        }
    }
}

/// Whether trying again will not mend it. The network may mend, and so may a full or stopping server.
pub fn is_permanent(error: &anyhow::Error) -> bool {
    let Some(driver) = error.downcast_ref::<tokio_postgres::Error>() else { return false };
    match (driver.code(), error.root_cause().downcast_ref::<std::io::Error>()) {
        // The classes of connection faults, of a shortage of resources, and of a shutdown.
        (Some(code), _) => !["08", "53", "57"].contains(&&code.code()[..2]),
        // That is how a bad certificate shows.
        (None, Some(cause)) => cause.kind() == std::io::ErrorKind::InvalidData,
        (None, None) => !driver.is_closed(),
    }
}

/// A runtime on the calling thread, which is all that a tool needs.
pub fn event_loop() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}
