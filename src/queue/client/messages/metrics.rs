//! How a message queue stands.

use super::{Client, View, off_loop};
use crate::queue::Result;
use crate::queue::client::Extras;
use crate::queue::job::{JobId, QueueName, Status, Timestamp};
use crate::queue::policy::MessageQueue;
use itertools::Itertools;

/// The counts of one message queue, as the transaction sees them.
pub struct MessageMetrics {
    pub queue: QueueName,
    pub length: i64,
    pub visible: i64,
    /// All that it has ever been sent.
    pub sent: u64,
    /// When its oldest and its newest message were sent.
    pub span: Option<[Timestamp; 2]>,
}

impl Client {
    /// Of this queue, or of all in order of age.
    pub async fn message_metrics(&mut self, queue: Option<&str>) -> Result<Vec<MessageMetrics>> {
        let view = match queue {
            Some(name) => self.open(name).await?.1,
            None => self.view(Extras::default()).await?.into(),
        };
        let policies = view.policies()?;
        let queues = match queue {
            Some(name) => policies.message_queue(name).into_iter().cloned().collect_vec(),
            None => policies.message_queues().cloned().sorted_by_key(|it| it.created_at).collect(),
        };
        let measure = move || queues.iter().map(|queue| view.measure(queue)).collect();
        self.interruptible(off_loop(measure)).await
    }
}

impl View {
    fn measure(&self, MessageQueue { name, sent, .. }: &MessageQueue) -> Result<MessageMetrics> {
        let counts = self.counts(&Some([name.clone()].into()))?.pop();
        let count = |status| counts.as_ref().map_or(0, |counts| counts.of(status));
        let committed = self.whole()?;
        let mut ids = committed.index_state.by_queue.get(name).cloned().unwrap_or_default();
        let mut sent = *sent;
        for (&id, own) in &self.own.jobs {
            let own = own.as_ref().filter(|row| row.job.spec.queue == *name);
            sent += u64::from(own.is_some() && !ids.contains(id));
            if own.is_some_and(|row| row.job.finished().is_none()) {
                ids.insert(id);
            } else {
                ids.remove(id);
            }
        }
        let sent_at = |id: Option<u64>| -> Result<_> {
            let row = id.map(|id| self.job(JobId(id), &[])).transpose()?.flatten();
            Ok(row.map(|row| row.job.spec.created_at))
        };
        Ok(MessageMetrics {
            queue: name.clone(),
            length: Status::UNFINISHED.into_iter().map(count).sum(),
            visible: count(Status::Ready),
            sent,
            span: sent_at(ids.bits().min())?.zip(sent_at(ids.bits().max())?).map(Into::into),
        })
    }
}
