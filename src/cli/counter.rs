//! Counts the jobs of a backup as they pass, on a bar if there is a terminal.

use crate::queue::offline::Entry;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A progress bar whose length comes from the backup's first entry.
pub struct JobCounter(ProgressBar);

impl JobCounter {
    pub fn new() -> anyhow::Result<Self> {
        let style =
            ProgressStyle::with_template("{wide_bar} {human_pos} of {human_len} jobs, {eta} left")?;
        Ok(Self(ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear)))
    }

    pub fn note(&self, entry: &Entry) {
        match entry {
            Entry::Start { jobs, .. } => self.0.set_length(*jobs),
            Entry::Job(..) => self.0.inc(1),
            _ => {}
        }
    }

    pub fn warn(&self, message: impl std::fmt::Display) {
        self.0.suspend(|| eprintln!("{message}"));
    }

    /// Gives the count, as in `3 jobs`.
    pub fn finish(self) -> String {
        let count = self.0.position();
        format!("{count} job{}", if count == 1 { "" } else { "s" })
    }
}
