//! `jobwire top`: the flags of the live view.

use crate::tools::remote::Remote;
use crate::tools::top;

#[derive(clap::Args)]
#[command(after_help = "\
Keys: arrows select, Tab changes between queues and failures, p pauses or resumes a queue,
r retries a job now, and q quits.

Examples:
  jobwire top
  jobwire top --once --url postgres://ada@queue.example.com:7432 --tls-ca ca.crt")]
pub struct Options {
    /// Print plain tables, and exit
    #[arg(long)]
    once: bool,

    #[command(flatten)]
    server: Remote,
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    top::run(options.server.endpoint("top")?, options.once)
}
