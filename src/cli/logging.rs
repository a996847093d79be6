//! The log of a command that runs for long. It goes to stderr.

use std::io::{IsTerminal, stderr};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(clap::Args)]
#[command(next_help_heading = "Logging")]
pub struct Logging {
    /// How each line of the log is written
    #[arg(long, env = "JOBWIRE_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: Format,

    /// The least that is logged: error, warn, info or debug
    #[arg(long, env = "JOBWIRE_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: Level,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Logging {
    /// For the tools that have no flags for it, and may have an upgrade to tell of.
    pub const PLAIN: Self = Self { log_format: Format::Text, log_level: Level::INFO };

    pub fn is_json(&self) -> bool {
        self.log_format == Format::Json
    }

    pub fn start(&self) {
        let lines = tracing_subscriber::fmt::layer().with_writer(stderr).with_target(false);
        let lines = match self.log_format {
            Format::Text if stderr().is_terminal() => lines.boxed(),
            Format::Text => lines.with_ansi(false).boxed(),
            Format::Json => lines.json().flatten_event(true).boxed(),
        };
        // Other crates would log statements, and so payloads.
        let targets = [("jobwire", self.log_level), ("fjall", Level::ERROR)];
        tracing_subscriber::registry()
            .with(lines)
            .with(Targets::new().with_targets(targets))
            .init();
    }
}
