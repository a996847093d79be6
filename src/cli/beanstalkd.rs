//! The flags of `jobwire serve` for beanstalkd's protocol.

use super::flags::{bytes_in, optional_address};
use crate::server::{BeanstalkdConfig, MAX_BEANSTALKD_JOB_BYTES};
use clap::ArgAction;
use clap::builder::BoolishValueParser;

#[derive(clap::Args)]
#[command(next_help_heading = "beanstalkd's protocol")]
pub struct BeanstalkdFlags {
    /// Serve beanstalkd clients here, with no login. Empty turns it off
    #[arg(long, env = "JOBWIRE_BEANSTALKD_LISTEN", value_name = "HOST:PORT", value_parser = optional_address)]
    beanstalkd_listen: Option<String>,

    /// The database whose queues are their tubes
    #[arg(long, env = "JOBWIRE_BEANSTALKD_DATABASE", value_name = "NAME", default_value = "jobs")]
    beanstalkd_database: String,

    /// Whether a reply to them waits until its write is on disk
    #[arg(
        long,
        env = "JOBWIRE_BEANSTALKD_SYNC",
        value_name = "on|off",
        default_value = "on",
        action = ArgAction::Set,
        hide_possible_values = true,
        value_parser = BoolishValueParser::new()
    )]
    beanstalkd_sync: bool,

    /// Have them use TLS, with the certificate of --tls-cert
    #[arg(long, env = "JOBWIRE_BEANSTALKD_TLS", value_parser = BoolishValueParser::new())]
    beanstalkd_tls: bool,

    /// The largest body that they may put, up to 8MiB
    #[arg(
        long,
        env = "JOBWIRE_BEANSTALKD_MAX_JOB_SIZE",
        value_name = "SIZE",
        default_value = "65535",
        value_parser = job_size
    )]
    beanstalkd_max_job_size: usize,
}

/// A bare number is bytes, as for beanstalkd's `-z`.
fn job_size(text: &str) -> Result<usize, String> {
    let bytes = text.parse().ok().or_else(|| bytes_in(text));
    let bytes = bytes.filter(|&bytes| bytes <= MAX_BEANSTALKD_JOB_BYTES);
    bytes.ok_or_else(|| "give up to 8MiB, such as 65535 or 1MiB".into())
}

impl BeanstalkdFlags {
    pub fn config(self) -> Option<BeanstalkdConfig> {
        Some(BeanstalkdConfig {
            listen: self.beanstalkd_listen.filter(|address| !address.is_empty())?,
            database: self.beanstalkd_database,
            is_durable: self.beanstalkd_sync,
            uses_tls: self.beanstalkd_tls,
            max_job_bytes: self.beanstalkd_max_job_size,
        })
    }
}
