//! Puts queue settings, strand rules and rate limits into force.

use super::Index;
use super::queues::Gate;
use crate::queue::job::{Blocker, QueueName, Spec, Subject, Timestamp};
use crate::queue::policy::{Kind, Limits, Policy, PolicyKey, QueueSettings};
use std::sync::Arc;

/// What has to be looked at again before the next take. It waits for the end of a commit, which
/// may write many rules.
#[derive(Default)]
pub struct Review {
    rules: bool,
    fairness: bool,
}

impl Index {
    pub fn set_policy(&mut self, now: Timestamp, key: PolicyKey, policy: Option<Policy>) {
        match (key.kind, &policy) {
            (_, Some(Policy::Queue(settings))) => {
                self.set_queue(now, &settings.name, Some(settings.clone()))
            }
            (Kind::Queue, _) => self.set_queue(now, &QueueName(key.name.clone()), None),
            (Kind::StrandRule, _) => self.review.rules = true,
            (_, Some(Policy::Cron(cron))) => self.timetable.set(&key.name, cron.next_run_at),
            (Kind::Cron, _) => self.timetable.set(&key.name, None),
            (Kind::User, _) => {}
        }
        self.memory.policies.set(key, policy);
    }

    fn set_queue(
        &mut self,
        now: Timestamp,
        name: &QueueName,
        settings: Option<Arc<QueueSettings>>,
    ) {
        let was_fair = self.queues.is_fair(name);
        self.schedule_sweeps(name, false);
        let old = self.queues.gates.remove(name);
        if let Some(at) = old.as_ref().and_then(|gate| gate.resumes_at) {
            self.pauses.remove(&(at, name.clone()));
        }
        if let Some(settings) = settings {
            self.update_unfinished();
            let in_flight = old.map_or_else(|| self.memory.in_flight(name), |gate| gate.in_flight);
            let resumes_at = settings.paused_until.filter(|&until| until > now);
            self.pauses.extend(resumes_at.map(|at| (at, name.clone())));
            self.queues
                .gates
                .insert(name.clone(), Gate { settings, in_flight, resumes_at, blocker: None });
        }
        self.schedule_sweeps(name, true);
        self.review.fairness |= was_fair != self.queues.is_fair(name);
        self.check_gate(name);
        self.reconsider(&Subject::Queue(name.clone()));
    }

    pub fn review(&mut self) {
        let Review { rules, fairness } = std::mem::take(&mut self.review);
        if rules || fairness {
            self.review_strands(fairness);
        }
        if rules {
            self.windows.subjects().iter().for_each(|subject| self.reconsider(subject));
        }
        self.park_withheld();
    }

    pub(super) fn check_gate(&mut self, name: &QueueName) {
        let blocker = self.queues.gates.get_mut(name).and_then(|gate| {
            let limits = &gate.settings.limits;
            gate.blocker = if gate.settings.is_paused || gate.resumes_at.is_some() {
                Some(Blocker::Paused)
            } else if limits.is_full(gate.in_flight) {
                Some(Blocker::QueueLimit)
            } else {
                self.windows
                    .is_spent(limits, || Subject::Queue(name.clone()))
                    .then_some(Blocker::RateLimit)
            };
            gate.blocker
        });
        if self.memory.blocked_queues.get(name) != blocker {
            self.memory.blocked_queues.set(name, blocker);
            self.has_unblocked |= blocker.is_none();
        }
        self.queues.change(name, |_| {});
    }

    /// Counts a job into flight, or out of it.
    pub(super) fn count_flight(&mut self, spec: &Spec, change: i32) {
        if let Some(gate) = self.queues.gates.get_mut(&spec.queue) {
            gate.in_flight = gate.in_flight.saturating_add_signed(change);
            if gate.settings.limits.max_in_flight.is_some() {
                self.check_gate(&spec.queue);
            }
        }
        if let Some(name) = &spec.strand {
            self.change_strand(name, |strand| {
                strand.in_flight = strand.in_flight.saturating_add_signed(change)
            });
        }
    }

    pub fn end_pauses(&mut self, now: Timestamp) {
        while self.pauses.first().is_some_and(|(at, _)| *at <= now)
            && let Some((_, name)) = self.pauses.pop_first()
        {
            self.queues.gates.entry(name.clone()).and_modify(|gate| gate.resumes_at = None);
            self.check_gate(&name);
        }
    }

    fn limits(&self, subject: &Subject) -> Option<Limits> {
        match subject {
            Subject::Queue(name) => self.queues.gates.get(name).map(|gate| gate.settings.limits),
            Subject::Strand(name) => self.strands.limits(name),
        }
    }

    /// What taking this job adds to the windows of its queue and its strand.
    pub fn recent_takes(
        &self,
        now: Timestamp,
        spec: &Spec,
    ) -> [Option<(Subject, Timestamp, u32)>; 2] {
        let queue =
            self.queues.gates.contains_key(&spec.queue).then(|| Subject::Queue(spec.queue.clone()));
        [queue, spec.strand.clone().map(Subject::Strand)].map(|subject| {
            let subject = subject?;
            let (at, takes) =
                self.windows.next_lot(&subject, now, self.limits(&subject)?.period()?);
            Some((subject, at, takes))
        })
    }

    pub fn set_recent_takes(&mut self, subject: &Subject, at: Timestamp, takes: u32) {
        self.windows.set_lot(subject, at, takes);
        self.reconsider(subject);
        self.park_withheld();
    }

    /// The jobs of a bucket have left for their workers.
    pub fn note_sent(&mut self, subject: &Subject, at: Timestamp, takes: u32, now: Timestamp) {
        self.windows.note_sent(subject, at, takes, now);
        self.windows.schedule(subject, self.limits(subject).and_then(|limits| limits.period()));
    }

    pub fn rewind_windows(&mut self, now: Timestamp) {
        self.windows.rewind(now);
        self.windows.subjects().iter().for_each(|subject| self.reconsider(subject));
    }

    fn reconsider(&mut self, subject: &Subject) {
        self.windows.schedule(subject, self.limits(subject).and_then(|limits| limits.period()));
        match subject {
            Subject::Queue(name) => self.check_gate(name),
            Subject::Strand(name) => self.change_strand(name, |_| {}),
        }
    }
}
