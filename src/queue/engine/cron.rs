//! Cron ticks. A tick's job and the cron's next time are in one commit, so each enqueues once.

use super::unique::RESERVED_KEY_DELAY;
use super::{Change, Commit, Engine, NewJob, Write};
use crate::queue::job::Timestamp;
use crate::queue::policy::{Cron, Kind, Policy};
use crate::queue::store::{Result, Store, WriteClass};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::time::Duration;

/// Clients are served between groups of this many, when many crons are due together.
const TICKS_AT_ONCE: usize = 50;
/// How soon a tick looks again at a full disk. The ticks that it misses meanwhile make one run.
const FULL_DISK_DELAY: Duration = Duration::from_secs(1);

impl<R: Store> Engine<R> {
    pub(super) fn run_due_crons(&mut self, now: Timestamp) -> Result<()> {
        for _ in 0..TICKS_AT_ONCE {
            let Some((_, name)) = self.db.index.timetable.first().filter(|(due, _)| *due <= now)
            else {
                break;
            };
            let Some(Policy::Cron(cron)) =
                self.db.index.state().policies.get(&Kind::Cron.key(name.clone()))
            else {
                unreachable!("the timetable lists a cron that does not exist")
            };
            self.run_cron(now, Cron::clone(cron))?;
        }
        Ok(())
    }

    /// Brings a commit up to date with the ticks since it read its crons. A tick moves only a
    /// cron's times, and would otherwise conflict with every slow edit of a cron that ticks often.
    pub(super) fn rebase_over_cron_ticks(&self, commit: &mut Commit) {
        // A cron that is renamed takes its times along, and must not repeat a tick.
        if commit
            .expected_policies
            .iter()
            .any(|(key, seen)| key.kind == Kind::Cron && seen.is_none())
        {
            return;
        }
        let mut ticked = FxHashMap::default();
        for (key, seen) in &mut commit.expected_policies {
            if let (Some(Policy::Cron(seen)), Some(Policy::Cron(live))) =
                (seen, self.policies().get(key))
                && seen != live
                && seen.after_ticks(seen, live) == **live
                && seen.next_run_at.is_some() == live.next_run_at.is_some()
            {
                ticked.insert(&*key, (std::mem::replace(seen, live.clone()), live));
            }
        }
        if ticked.is_empty() {
            return;
        }
        for write in &mut commit.writes {
            if let Write::SetPolicy(key, Some(Policy::Cron(new))) = write
                && let Some((seen, live)) = ticked.get(key)
            {
                *new = Arc::new(new.after_ticks(seen, live));
            }
        }
    }

    fn run_cron(&mut self, now: Timestamp, mut cron: Cron) -> Result<()> {
        let tick = cron.next_run_at.unwrap_or(now);
        // Counting from now makes one run of all the ticks that were missed.
        let Ok(next) = cron.schedule.next_after(now.max(tick)) else {
            // The host has lost the time zone. The cron is tried again at the next start.
            self.db.index.timetable.set(&cron.name, None);
            return Ok(());
        };
        let spec = Arc::new(cron.spec(tick, now));
        // The log and the shards each get the job, and the cron with its own copy of the payload.
        if !self.headroom.take(WriteClass::Enqueue, 4 * spec.text_bytes() as u64) {
            self.db.index.timetable.set(&cron.name, Some(now.after(FULL_DISK_DELAY)));
            return Ok(());
        }
        let is_held = match spec.key() {
            Some(key) if self.db.reservations.is_reserved(&key) => {
                self.db.index.timetable.set(&cron.name, Some(now.after(RESERVED_KEY_DELAY)));
                return Ok(());
            }
            Some(key) => !self.holders(now, &key)?.is_empty(),
            None => false,
        };
        if !is_held {
            let id = self.reserve_ids(now, 1)?;
            self.insert(now, id, NewJob::new(spec, tick))?;
            cron.last_run_at = Some(now);
        }
        cron.next_run_at = Some(next);
        // Without a sync, a power cut could undo a tick whose job has already run.
        self.db.records.require_sync();
        let policy = Policy::Cron(Arc::new(cron));
        self.apply(now, Change::SetPolicy(policy.key(), Some(policy)))
    }
}
