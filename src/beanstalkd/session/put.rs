//! `put`.

use super::Session;
use crate::beanstalkd::body;
use crate::beanstalkd::wire::{Command, Put, reply};
use crate::queue::job::{Interval, MICROS_PER_SECOND, Spec};
use crate::queue::{self, NewJob, Placing};
use bytes::BytesMut;
use std::sync::Arc;

impl Session {
    /// Also takes the like puts that follow. One of another priority goes in a call of its own, or a
    /// waiting worker could get it ahead of this one.
    pub(super) fn put(&mut self, put: Put, body: &[u8]) {
        if self.service.is_draining() {
            return self.say(reply::DRAINING);
        }
        let mut like = Spec::new(queue::now());
        like.queue = self.member.used().clone();
        like.timeout = Some(Interval::from_micros(i64::from(put.ttr_seconds) * MICROS_PER_SECOND));
        like.set_unsigned_priority(put.priority);
        let job_of = |body: &[u8]| {
            let mut spec = like.clone();
            body::store(body, &mut spec);
            let job = NewJob::new(Arc::new(spec), like.created_at);
            NewJob { placing: Placing::AtCommit { delay_seconds: put.delay_seconds }, ..job }
        };
        let mut jobs = vec![job_of(body)];
        let is_like = |next: &Command| match next {
            Command::Put(other, _) => *other == put,
            other => matches!(other, Command::BeginPut { .. }),
        };
        while let Some(next) = self.next_if(is_like) {
            if let Command::Put(_, body) = next {
                jobs.push(job_of(&body));
            }
        }

        let count = jobs.len() as u64;
        let bytes = jobs.iter().map(|job| size_of::<Spec>() + job.spec.text_bytes()).sum();
        let (commit, service) = (self.client.enqueue_at_once(jobs), self.service.clone());
        let tube = like.queue;
        self.link.outbox.leave_gap(bytes, async move {
            let mut out = BytesMut::new();
            match async { commit?.await }.await {
                Ok(first) => {
                    for id in first.0..first.0 + count {
                        reply::number(&mut out, "INSERTED", id);
                    }
                    let mut roster = service.roster.lock();
                    roster.total_jobs += count;
                    roster.change(&tube, |tube| tube.totals.jobs += count);
                }
                Err(cause) => out.extend(reply::refusal(cause)?.repeat(count as usize)),
            }
            Ok(out)
        });
    }
}
