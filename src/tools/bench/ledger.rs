//! Counts the jobs of one run, and proves that each arrived exactly once.

use anyhow::{Result, ensure};
use roaring::RoaringTreemap;
use std::time::{Duration, Instant};

const PAYLOAD_BYTES: usize = 256;

/// What a job carries.
#[derive(serde::Deserialize)]
pub struct Payload {
    number: u64,
    sent_micros: u64,
}

/// What was sent, what arrived, and what was acked. Jobs are numbered from 0 as they are sent.
pub struct Ledger {
    pub started: Instant,
    pub sent: u64,
    pub acked: u64,
    arrived: RoaringTreemap,
    /// From enqueue to delivery, if that is being measured.
    delays: Option<Vec<Duration>>,
}

impl Ledger {
    pub fn new(measures_delays: bool) -> Self {
        let delays = measures_delays.then(Vec::new);
        Self { started: Instant::now(), sent: 0, acked: 0, arrived: RoaringTreemap::new(), delays }
    }

    /// Random padding, so that compression does not flatter the result.
    pub fn next_payload(&mut self) -> String {
        let mut json = format!(
            r#"{{"number":{},"sent_micros":{},"pad":""#,
            self.sent,
            self.started.elapsed().as_micros()
        );
        while json.len() < PAYLOAD_BYTES {
            json += &format!("{:016x}", fastrand::u64(..));
        }
        json.truncate(PAYLOAD_BYTES - 2);
        self.sent += 1;
        json + "\"}"
    }

    pub fn note_arrival(&mut self, payload: &Payload) -> Result<()> {
        ensure!(payload.number < self.sent, "job {} arrived, but was never sent", payload.number);
        ensure!(self.arrived.insert(payload.number), "job {} arrived twice", payload.number);
        if let Some(delays) = &mut self.delays {
            delays.push(
                self.started.elapsed().saturating_sub(Duration::from_micros(payload.sent_micros)),
            );
        }
        Ok(())
    }

    pub fn summary(&mut self) -> Result<String> {
        let sent = self.sent;
        let missing = sent - self.arrived.len();
        ensure!(missing == 0, "{missing} of {sent} jobs never arrived");
        ensure!(self.acked == sent, "{} of {sent} acks were not accepted", sent - self.acked);
        let figure = match &mut self.delays {
            Some(delays) => {
                delays.sort_unstable();
                let micros = |percent: usize| {
                    delays.get(delays.len() * percent / 100).map_or(0, Duration::as_micros)
                };
                format!("p50 {} us, p99 {} us", micros(50), micros(99))
            }
            None => format!("{:.0} jobs/s", sent as f64 / self.started.elapsed().as_secs_f64()),
        };
        Ok(format!("{figure:28}all {sent} jobs arrived once"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_that_is_missing_or_arrives_twice_fails_the_run() -> Result<()> {
        let mut ledger = Ledger::new(false);
        let (first, _lost) = (ledger.next_payload(), ledger.next_payload());
        assert_eq!(first.len(), PAYLOAD_BYTES);
        let first = serde_json::from_str(&first)?;
        ledger.note_arrival(&first)?;
        assert_eq!(ledger.note_arrival(&first).unwrap_err().to_string(), "job 0 arrived twice");
        assert_eq!(ledger.summary().unwrap_err().to_string(), "1 of 2 jobs never arrived");
        Ok(())
    }
}
