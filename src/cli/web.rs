//! `jobwire web`: the flags of the dashboard.

use super::flags;
use super::logging::Logging;
use crate::tools::remote::Remote;
use crate::tools::web::{self, Config, PublicUrl};
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
#[command(after_help = "\
People log in as their own jobwire users. A password in the URL is ignored.

Examples:
  jobwire web
  jobwire web --url postgres://queue.example.com:7432 --tls-ca ca.crt \\
    --behind-proxy --public-url https://ops.example.com/jobwire")]
pub struct Options {
    /// Where browsers connect. Beyond loopback, it needs --https-cert or --behind-proxy
    #[arg(long, env = "JOBWIRE_WEB_LISTEN", value_name = "HOST:PORT", default_value = "127.0.0.1:7480", value_parser = flags::address)]
    listen: String,

    /// The dashboard's URL as people type it, if it has a host's name or a path
    #[arg(long, env = "JOBWIRE_WEB_PUBLIC_URL", value_name = "URL")]
    public_url: Option<PublicUrl>,

    /// Serve HTTPS with this certificate, in PEM
    #[arg(long, env = "JOBWIRE_WEB_HTTPS_CERT", value_name = "FILE", requires = "https_key")]
    https_cert: Option<PathBuf>,

    /// The certificate's private key
    #[arg(long, env = "JOBWIRE_WEB_HTTPS_KEY", value_name = "FILE", requires = "https_cert")]
    https_key: Option<PathBuf>,

    /// A proxy in front provides HTTPS, and adds X-Forwarded-For
    #[arg(long, env = "JOBWIRE_WEB_BEHIND_PROXY")]
    behind_proxy: bool,

    /// How long a search or any other query may run
    #[arg(long, env = "JOBWIRE_WEB_QUERY_TIMEOUT", value_name = "DURATION", default_value = "30s", value_parser = limit)]
    query_timeout: Duration,

    /// How long a login lasts
    #[arg(long, env = "JOBWIRE_WEB_LOGIN_LIFETIME", value_name = "DURATION", default_value = "12h", value_parser = limit)]
    login_lifetime: Duration,

    #[command(flatten)]
    server: Remote,

    #[command(flatten)]
    pub logging: Logging,
}

/// The server takes a `statement_timeout` of up to 24 days, and reads 0 as none.
fn limit(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_millis(1)..=Duration::from_hours(24 * 24);
    Some(flags::duration(text)?)
        .filter(|it| allowed.contains(it))
        .ok_or_else(|| "give from 1ms to 24d".into())
}

pub fn run(options: Options) -> anyhow::Result<()> {
    web::run(Config {
        endpoint: options.server.endpoint_without_password("web")?,
        listen: options.listen,
        https: options.https_cert.zip(options.https_key),
        is_behind_proxy: options.behind_proxy,
        public_url: options.public_url,
        query_timeout: options.query_timeout,
        login_lifetime: options.login_lifetime,
    })
}
