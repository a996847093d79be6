//! `jobwire relay`: the flags of the outbox relay.

use super::logging::Logging;
use crate::tools::relay::{self, Config};
use crate::tools::remote::{Endpoint, Remote};

#[derive(clap::Args)]
#[command(after_help = "\
Each row that is committed to the table becomes one job, and is then deleted. A row that jobwire
refuses stays, with the cause in its `error` column. Two relays may run.

Example:
  jobwire relay --from postgres://app@db.example.com/shop --init")]
pub struct Options {
    /// The application's PostgreSQL, as psql takes it. PG* variables apply to this server alone
    #[arg(long, value_name = "POSTGRES_URL", env = "JOBWIRE_RELAY_FROM", hide_env_values = true)]
    from: String,

    /// The outbox, as it is written in SQL
    #[arg(long, value_name = "NAME", default_value = "jobwire_outbox")]
    table: String,

    /// First create the table, if it is missing
    #[arg(long)]
    init: bool,

    #[command(flatten)]
    server: Remote,

    #[command(flatten)]
    pub logging: Logging,
}

pub fn run(options: Options) -> anyhow::Result<()> {
    let Options { from, table, init, server, .. } = options;
    let from = Endpoint::of_postgres(&from, "relay")?;
    let to = server.endpoint_without_variables("relay")?;
    relay::run(&Config { from, to, table, init })
}
