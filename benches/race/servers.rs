//! The servers that can race, and the settings that each runs with.

use crate::options::on_or_off;
use crate::protocols::Protocol;
use std::fmt;

/// Beyond its defaults, PostgreSQL gets what a busy queue table needs: room in memory and in the
/// log, prompt vacuums, and plans that use the index although the table began empty.
const POSTGRES_SETTINGS: [&str; 8] = [
    "--shared_buffers=1GB",
    "--max_wal_size=8GB",
    "--autovacuum_naptime=1",
    "--enable_seqscan=off",
    "--enable_bitmapscan=off",
    "--jit=off",
    "--listen_addresses=127.0.0.1",
    "--unix_socket_directories=",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Server {
    /// On its defaults, so it keeps the completed jobs that its peers delete.
    Jobwire,
    JobwireBeanstalkd,
    /// Another build of jobwire, to measure a change against.
    Before,
    Redis,
    Valkey,
    Beanstalkd,
    BeanstalkdRs,
    Postgres,
}

impl Server {
    pub const ALL: [Self; 8] = [
        Self::Jobwire,
        Self::JobwireBeanstalkd,
        Self::Before,
        Self::Redis,
        Self::Valkey,
        Self::Beanstalkd,
        Self::BeanstalkdRs,
        Self::Postgres,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Jobwire => "jobwire",
            Self::JobwireBeanstalkd => "jobwire-beanstalkd",
            Self::Before => "before",
            Self::Redis => "redis",
            Self::Valkey => "valkey",
            Self::Beanstalkd => "beanstalkd",
            Self::BeanstalkdRs => "beanstalkd-rs",
            Self::Postgres => "postgres",
        }
    }

    pub fn is_jobwire(self) -> bool {
        matches!(self, Self::Jobwire | Self::JobwireBeanstalkd | Self::Before)
    }

    pub fn protocol(self) -> Protocol {
        match self {
            Self::Jobwire | Self::Before => Protocol::Jobwire,
            Self::Postgres => Protocol::Postgres,
            Self::Redis | Self::Valkey => Protocol::Redis,
            Self::JobwireBeanstalkd | Self::Beanstalkd | Self::BeanstalkdRs => Protocol::Beanstalkd,
        }
    }

    /// Has the server listen on `port` and store its jobs under the current folder. `spare_port`
    /// is for a listener that the load does not use.
    ///
    /// Over the Postgres protocol `sync` is no argument, as each connection sets it for itself.
    pub fn arguments(self, port: u16, spare_port: u16, sync: bool) -> Vec<String> {
        let (address, spare) = (format!("127.0.0.1:{port}"), format!("127.0.0.1:{spare_port}"));
        let port = port.to_string();
        let mut words = Vec::new();
        match self {
            Self::Jobwire | Self::Before => {
                words.extend(["serve", "--data-dir", "data", "--listen", &address]);
            }
            Self::JobwireBeanstalkd => {
                words.extend(["serve", "--data-dir", "data", "--listen", &spare]);
                words.extend(["--beanstalkd-listen", &address]);
                words.extend(["--beanstalkd-sync", on_or_off(sync)]);
            }
            Self::Redis | Self::Valkey => {
                words.extend(["--bind", "127.0.0.1", "--port", &port]);
                words.extend(["--save", "", "--appendonly", "yes"]);
                words.extend(["--appendfsync", if sync { "always" } else { "everysec" }]);
            }
            Self::Beanstalkd | Self::BeanstalkdRs => {
                words.extend(["-l", "127.0.0.1", "-p", &port, "-b", "."]);
                if sync {
                    words.push("-f0");
                }
            }
            Self::Postgres => {
                words.extend(["-D", "data", "-p", &port]);
                words.extend(POSTGRES_SETTINGS);
            }
        }
        words.into_iter().map(String::from).collect()
    }

    /// On TERM, PostgreSQL would wait for its clients to leave.
    pub fn stop_signal(self) -> &'static str {
        if self == Self::Postgres { "INT" } else { "TERM" }
    }
}

impl fmt::Display for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
