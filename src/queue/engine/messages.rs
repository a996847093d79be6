//! The life of a message queue. See `policy::messages`.
//!
//! Many clients declare, fill and drop the same queue at once, and none of them expects to try again.
//! So these writes expect nothing, and are given their meaning here, in the order that they commit.

use super::{Change, Engine, Settlement};
use crate::queue::job::{JobId, QueueName, Receipt, Timestamp};
use crate::queue::policy::{MessageQueue, Policy, PolicyKey};
use crate::queue::store::{Result, Store};
use itertools::Itertools;

impl<R: Store> Engine<R> {
    /// Adds the queue unless it exists. `None` drops it, with its bindings and its messages.
    pub(super) fn declare(
        &mut self,
        now: Timestamp,
        key: PolicyKey,
        policy: Option<Policy>,
    ) -> Result<()> {
        match (self.policies().message_queue(&key.name).cloned(), policy) {
            (None, policy @ Some(_)) => self.apply(now, Change::SetPolicy(key, policy)),
            (Some(queue), None) => {
                // Messages that a large commit has yet to add must go with the rest.
                self.catch_up_with(now, |_| true)?;
                self.apply(now, Change::SetPolicy(key, None))?;
                self.clear_away(now, &queue.name)
            }
            _ => Ok(()),
        }
    }

    fn clear_away(&mut self, now: Timestamp, queue: &QueueName) -> Result<()> {
        let bindings = self.policies().bindings().filter(|binding| binding.queue == *queue);
        for key in bindings.map(|binding| Policy::Binding(binding.clone()).key()).collect_vec() {
            self.apply(now, Change::SetPolicy(key, None))?;
        }
        self.db.index.update_unfinished();
        let ids = self.db.index.state().by_queue.get(queue).cloned().unwrap_or_default();
        let how = Settlement::Conclude { reason: Some("its queue was dropped".into()) };
        for id in ids.bits() {
            self.settle(now, Receipt::any(JobId(id)), &how)?;
        }
        Ok(())
    }

    /// `false` if there is no such message queue.
    pub(super) fn count_message(&mut self, now: Timestamp, queue: &QueueName) -> Result<bool> {
        let Some(known) = self.policies().message_queue(queue.as_str()) else { return Ok(false) };
        let counted = MessageQueue { sent: known.sent + 1, ..MessageQueue::clone(known) };
        let policy = Policy::MessageQueue(counted.into());
        self.apply(now, Change::SetPolicy(policy.key(), Some(policy)))?;
        Ok(true)
    }
}
