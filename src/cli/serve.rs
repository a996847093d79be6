//! `jobwire serve`: the server's flags, and how `--memory` is shared out among its parts.

use super::flags::{address, duration, memory, optional_address, peer_timeout, size};
use super::logging::Logging;
use crate::server::{self, Config, TlsFiles};
use anyhow::Context;
use clap::builder::BoolishValueParser;
use std::env::VarError;
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  jobwire serve
  JOBWIRE_PASSWORD=secret jobwire serve --data-dir /var/lib/jobwire --listen 0.0.0.0:7432 \\
      --tls-cert server.crt --tls-key server.key --metrics-listen 127.0.0.1:9432")]
pub struct Options {
    /// Where the jobs are stored. It is created if it does not exist
    #[arg(long, env = "JOBWIRE_DATA_DIR", value_name = "DIR", default_value = "./jobwire-data")]
    data_dir: PathBuf,

    /// The address to accept connections on
    #[arg(
        long,
        env = "JOBWIRE_LISTEN",
        value_name = "HOST:PORT",
        default_value = "127.0.0.1:7432", value_parser = address
    )]
    listen: String,

    /// Serve /metrics, /healthz and /readyz over HTTP here, to anyone who can reach it. Empty turns it off
    #[arg(long, env = "JOBWIRE_METRICS_LISTEN", value_name = "HOST:PORT", value_parser = optional_address)]
    metrics_listen: Option<String>,

    /// With no users, allow an address beyond loopback, although anyone who reaches it can do anything
    #[arg(long, env = "JOBWIRE_TRUST_NETWORK", value_parser = BoolishValueParser::new())]
    trust_network: bool,

    /// Serve queries only, and change nothing: no job is delivered, and no cron or retention runs
    #[arg(long, env = "JOBWIRE_READ_ONLY", value_parser = BoolishValueParser::new())]
    read_only: bool,

    /// How long completed and cancelled jobs are kept. 0 deletes them at once
    #[arg(long, env = "JOBWIRE_KEEP_COMPLETED", value_name = "DURATION", default_value = "24h", value_parser = duration)]
    keep_completed: Duration,

    /// How long a client's host may be unreachable before its connection ends
    #[arg(long, env = "JOBWIRE_DEAD_PEER_TIMEOUT", value_name = "DURATION", default_value = "30s", value_parser = peer_timeout)]
    dead_peer_timeout: Duration,

    /// The most clients that can be connected at once
    #[arg(long, env = "JOBWIRE_MAX_CONNECTIONS", value_name = "COUNT", default_value_t = 10_000)]
    max_connections: usize,

    /// The threads that serve connections. With 0, the engine's thread does [default: 0 below 4 cores, and otherwise half of the cores, up to 8]
    #[arg(long, env = "JOBWIRE_IO_THREADS", value_name = "COUNT", value_parser = clap::value_parser!(u8))]
    io_threads: Option<u8>,

    /// The memory for caches and buffers. Each unfinished job needs about 60 bytes beyond it
    #[arg(long = "memory", env = "JOBWIRE_MEMORY", value_name = "SIZE", default_value = "4GiB", value_parser = memory)]
    memory_bytes: usize,

    /// The memory that all queries share for sorting, grouping and joining [default: a quarter of --memory]
    #[arg(long = "query-memory", env = "JOBWIRE_QUERY_MEMORY", value_name = "SIZE", value_parser = size)]
    query_memory_bytes: Option<usize>,

    /// The memory that all sessions share for writes that are not committed yet [default: a quarter of --memory]
    #[arg(long = "write-memory", env = "JOBWIRE_WRITE_MEMORY", value_name = "SIZE", value_parser = size)]
    write_memory_bytes: Option<usize>,

    /// The free space below which new jobs are refused [default: 1GiB, or half of a smaller disk]
    #[arg(long = "disk-reserve", env = "JOBWIRE_DISK_RESERVE", value_name = "SIZE", value_parser = size)]
    disk_reserve_bytes: Option<usize>,

    /// How long a client may take to log in
    #[arg(long, env = "JOBWIRE_LOGIN_TIMEOUT", value_name = "DURATION", default_value = "60s", value_parser = peer_timeout)]
    login_timeout: Duration,

    /// The server's certificate, followed by any intermediates, in PEM. SIGHUP reloads it
    #[arg(long, env = "JOBWIRE_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The certificate's private key, in PEM
    #[arg(long, env = "JOBWIRE_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// Accept only clients with a certificate from this authority, in PEM
    #[arg(long, env = "JOBWIRE_TLS_CLIENT_CA", value_name = "FILE", requires = "tls_cert")]
    tls_client_ca: Option<PathBuf>,

    /// Refuse connections that do not use TLS
    #[arg(long, env = "JOBWIRE_TLS_REQUIRED", value_parser = BoolishValueParser::new())]
    tls_required: bool,

    /// The name of the admin that JOBWIRE_PASSWORD creates, if there are no users yet
    #[arg(long, env = "JOBWIRE_FIRST_USER", value_name = "NAME", default_value = "jobwire")]
    first_user: String,

    /// A file that holds that password, in place of JOBWIRE_PASSWORD
    #[arg(long, env = "JOBWIRE_PASSWORD_FILE", value_name = "FILE")]
    password_file: Option<PathBuf>,

    #[command(flatten)]
    node: super::cluster::NodeFlags,

    #[command(flatten)]
    beanstalkd: super::beanstalkd::BeanstalkdFlags,

    #[command(flatten)]
    pub logging: Logging,
}

/// The password itself has no flag, which any user of the machine could read.
fn first_password(file: Option<PathBuf>) -> anyhow::Result<Option<String>> {
    let saved = match (file, std::env::var("JOBWIRE_PASSWORD")) {
        (None, Err(VarError::NotPresent)) => return Ok(None),
        (None, variable) => variable.ok().context("JOBWIRE_PASSWORD is not UTF-8")?,
        (Some(file), Err(VarError::NotPresent)) => std::fs::read_to_string(&file)
            .with_context(|| format!("cannot read {}", file.display()))?,
        _ => anyhow::bail!("give JOBWIRE_PASSWORD or --password-file, and not both"),
    };
    // Editors and `echo` add these.
    Ok(Some(saved.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into()))
}

/// A small server gives its clients' buffers more than their share, so that the largest payload
/// can still arrive and be bound.
fn buffer_memory_bytes(memory_bytes: usize) -> usize {
    (memory_bytes / 16 * 3).max((memory_bytes / 2).min(52 << 20))
}

/// The engine and its commits keep two cores busy. With no others, a hand-off between threads only costs.
fn default_io_threads() -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    if cores < 4 { 0 } else { (cores / 2).min(8) }
}

pub fn run(options: Options) -> anyhow::Result<()> {
    anyhow::ensure!(
        !options.tls_required || options.tls_cert.is_some(),
        "--tls-required needs --tls-cert and --tls-key"
    );
    // A client that could stay in the clear would never be asked for its certificate.
    let is_tls_required = options.tls_required || options.tls_client_ca.is_some();
    let tls = options.tls_cert.zip(options.tls_key);
    server::serve(&Config {
        queue: crate::queue::Config {
            data_dir: options.data_dir,
            cluster: options.node.config()?,
            is_read_only: options.read_only,
            keep_completed: options.keep_completed,
            write_memory_bytes: options.write_memory_bytes.unwrap_or(options.memory_bytes / 4),
            buffer_memory_bytes: buffer_memory_bytes(options.memory_bytes),
            store_memory_bytes: options.memory_bytes / 4,
            job_cache_bytes: options.memory_bytes / 32,
            disk_reserve_bytes: options.disk_reserve_bytes.map(|bytes| bytes as u64),
            first_admin: first_password(options.password_file)?
                .map(|password| (options.first_user, password)),
        },
        listen: options.listen,
        metrics_listen: options.metrics_listen.filter(|address| !address.is_empty()),
        trust_network: options.trust_network,
        dead_peer_timeout: options.dead_peer_timeout,
        max_connections: options.max_connections,
        io_threads: options.io_threads.map_or_else(default_io_threads, usize::from),
        query_memory_bytes: options.query_memory_bytes.unwrap_or(options.memory_bytes / 4),
        login_timeout: options.login_timeout,
        tls: tls.map(|(cert, key)| TlsFiles { cert, key, client_ca: options.tls_client_ca }),
        is_tls_required,
        beanstalkd: options.beanstalkd.config(),
    })
}
