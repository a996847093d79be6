//! A sample as tables of text that is safe to show.

use super::sample::Sample;
use crate::tools::terminal::printable;
use itertools::Itertools;
use ratatui::text::Span;

/// A longer name would push the other columns off the screen.
const MAX_NAME_CHARS: usize = 32;

/// Gives a queue's rate and its sparkline.
type Trend<'a> = &'a dyn Fn(&str) -> [String; 2];

/// One table, for the live view or for `--once`.
pub struct Sheet {
    pub title: &'static str,
    /// The headings, and then the rows. A heading that starts with `>` is of numbers.
    lines: Vec<Vec<String>>,
}

impl Sheet {
    fn new(title: &'static str, headings: &str, rows: impl Iterator<Item = Vec<String>>) -> Self {
        let headings = headings.split(',').map(String::from).collect();
        let rows = rows.map(|row| row.iter().map(|cell| printable(cell)).collect());
        Self { title, lines: std::iter::once(headings).chain(rows).collect() }
    }

    pub fn queues(sample: &Sample, trend: Option<Trend>) -> Self {
        let rows = sample.queues.iter().map(|queue| {
            let state = if queue.is_paused { "paused" } else { "open" };
            let mut row = vec![short(&queue.name), state.into()];
            row.extend(queue.counts.iter().map(i64::to_string));
            row.push(queue.oldest_seconds.map_or("-".into(), age));
            row.extend(trend.into_iter().flat_map(|trend| trend(&queue.name)));
            row
        });
        let headings = "QUEUE,STATE,>READY,>IN FLIGHT,>PENDING,>SCHEDULED,>RETRYING,>DEAD,>OLDEST";
        Self::new("Queues", &[headings, trend.map_or("", |_| ",>DONE/S,")].concat(), rows)
    }

    pub fn workers(sample: &Sample) -> Self {
        let rows = sample.workers.iter().map(|row| row.iter().map(|cell| short(cell)).collect());
        Self::new("Workers", ">PID,APPLICATION,ADDRESS,>IN FLIGHT,>PREFETCH,CHANNELS", rows)
    }

    pub fn failures(sample: &Sample) -> Self {
        let rows = sample.failures.iter().map(|job| {
            vec![
                job.id.to_string(),
                job.status.clone(),
                short(&job.queue),
                short(&job.kind),
                job.attempts.to_string(),
                age(job.age_seconds),
                job.error.as_deref().unwrap_or_default().lines().join(" | "),
            ]
        });
        Self::new("Recent failures", ">JOB,STATUS,QUEUE,TYPE,>ATTEMPTS,>AGO,ERROR", rows)
    }

    /// The headings come first.
    pub fn aligned(&self) -> Vec<String> {
        let width = |cell: &str| Span::raw(cell.trim_start_matches('>')).width();
        let widest = |column: usize| self.lines.iter().map(|line| width(&line[column])).max();
        let columns = self.lines[0].iter().enumerate();
        let columns = columns.map(|(at, name)| (name.starts_with('>'), widest(at).unwrap_or(0)));
        let columns = columns.collect_vec();
        let pad = |(cell, &(is_number, room)): (&String, &(bool, usize))| {
            let gap = " ".repeat(room - width(cell));
            if is_number { gap + cell.trim_start_matches('>') } else { cell.clone() + &gap }
        };
        let line = |line: &Vec<String>| line.iter().zip(&columns).map(pad).join("  ");
        self.lines.iter().map(|cells| line(cells).trim_end().into()).collect()
    }
}

fn short(name: &str) -> String {
    let cut = name.char_indices().nth(MAX_NAME_CHARS);
    cut.map_or(name.into(), |(end, _)| format!("{}…", &name[..end]))
}

fn age(seconds: f64) -> String {
    match seconds as u64 {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
