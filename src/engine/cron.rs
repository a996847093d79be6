//! Cron ticks. A tick's job and the cron's next time are in one commit, so each enqueues once.

use super::{Engine, NewJob};
use crate::job::{Change, Timestamp};
use crate::policy::{Cron, Kind, Policy};
use crate::store::{Records, Result};
use std::sync::Arc;
use std::time::Duration;

const TICKS_AT_ONCE: usize = 50;
/// How soon a tick looks again at a key that an open transaction has reserved.
const RESERVED_KEY_DELAY: Duration = Duration::from_millis(100);

impl<R: Records> Engine<R> {
    pub(super) fn run_due_crons(&mut self, now: Timestamp) -> Result<()> {
        for _ in 0..TICKS_AT_ONCE {
            let Some((_, name)) = self.index.timetable.first().filter(|(due, _)| *due <= now)
            else {
                break;
            };
            let Some(Policy::Cron(cron)) =
                self.index.memory().policies.get(&Kind::Cron.key(name.clone()))
            else {
                unreachable!("the timetable lists a cron that does not exist")
            };
            self.run_cron(now, Cron::clone(cron))?;
        }
        Ok(())
    }

    fn run_cron(&mut self, now: Timestamp, mut cron: Cron) -> Result<()> {
        let spec = Arc::new(cron.spec(now));
        let is_held = match spec.key() {
            Some(key) if self.reservations.is_reserved(&key) => {
                self.index.timetable.set(&cron.name, Some(now.after(RESERVED_KEY_DELAY)));
                return Ok(());
            }
            Some(key) => !self.holders(&key)?.is_empty(),
            None => false,
        };
        let tick = cron.next_run_at.unwrap_or(now);
        if !is_held {
            let id = self.reserve_ids(now, 1)?;
            self.insert(now, id, NewJob { id: None, spec, run_at: tick })?;
            cron.last_run_at = Some(now);
        }
        // Counting from now makes one run of all the ticks that were missed.
        cron.next_run_at =
            Some(cron.schedule.next_after(now.max(tick)).unwrap_or(Timestamp::INFINITY));
        // Without a sync, a power cut could undo a tick whose job has already run.
        self.records.require_sync();
        let policy = Policy::Cron(Arc::new(cron));
        self.apply(now, Change::SetPolicy(policy.key(), Some(policy)))
    }
}
