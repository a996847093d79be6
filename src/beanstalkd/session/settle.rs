//! `delete`, `release`, `bury` and `touch`, for a job that the client has reserved.

use super::Session;
use crate::beanstalkd::wire::Command;
use crate::beanstalkd::wire::reply::{self, Word};
use crate::queue::job::JobId;
use crate::queue::{Result, Settlement};
use bytes::BytesMut;
use tokio::time::Instant;

pub(super) const ACK: Settlement = Settlement::Ack { result: None };

impl Session {
    /// A worker's `delete`. It also takes those that follow.
    pub(super) async fn ack(&mut self, id: JobId) -> Result<()> {
        self.client.start_request(None)?;
        let mut done = Vec::from_iter(self.reservations.remove(id));
        while let Some(Command::Delete(id)) = self.link.requests.front().map(|it| &it.command)
            && let Some(reservation) = self.reservations.remove(*id)
        {
            self.next_if(|_| true);
            done.push(reservation);
        }
        let commit = self.client.settle(done.iter().map(|it| (it.receipt, ACK)).collect()).await;
        let service = self.service.clone();
        self.link.outbox.leave_gap(size_of_val(&done[..]), async move {
            // A failure closes the connection, which ends the reservations that it has forgotten.
            let settled = commit?.await?;
            let (mut out, mut roster) = (BytesMut::new(), service.roster.lock());
            for (reservation, is_good) in done.iter().zip(settled) {
                roster.change(&reservation.tube, |it| it.totals.deletes += u64::from(is_good));
                out.extend_from_slice(if is_good { reply::DELETED } else { reply::NOT_FOUND });
            }
            Ok(out)
        });
        Ok(())
    }

    /// `word` is the reply if the job is still the client's.
    pub(super) async fn settle(&mut self, id: JobId, how: Settlement, word: Word) -> Result<()> {
        let Some(receipt) = self.reservations.receipt(id) else {
            self.say(reply::NOT_FOUND);
            return Ok(());
        };
        let is_touch = matches!(how, Settlement::Touch { .. });
        self.client.start_request(None)?;
        let commit = self.client.settle(vec![(receipt, how)]).await?;
        if is_touch {
            self.reservations.touch(id, Instant::now());
        } else {
            self.reservations.remove(id);
        }
        self.link.outbox.leave_gap(0, async move {
            Ok(if commit.await? == [true] { word } else { reply::NOT_FOUND }.into())
        });
        Ok(())
    }
}
