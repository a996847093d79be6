//! Puts the settings of queues and types, strand rules and rate limits into force.
//!
//! Whether a queue, a type or a strand is blocked is worked out when one of its inputs changes: a policy,
//! its count in flight, its window of recent takes, or the end of a pause. A take only reads the
//! result.

use super::Index;
use super::gate::Gate;
use crate::queue::job::{Blocker, ClockStep, QueueName, Spec, Subject, Timestamp};
use crate::queue::policy::{Kind, Limits, Policy, PolicyKey, QueueSettings};
use std::sync::Arc;

/// What has to be looked at again before the next take. It waits for the end of a commit, which
/// may write many rules.
#[derive(Default)]
pub struct PendingReview {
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
            (_, Some(Policy::Type(settings))) => {
                self.set_type(now, &key.name, Some(settings.clone()))
            }
            (Kind::Type, _) => self.set_type(now, &key.name, None),
            (Kind::StrandRule, _) => self.review.rules = true,
            (_, Some(Policy::Cron(cron))) => self.timetable.set(&key.name, cron.next_run_at),
            (Kind::Cron, _) => self.timetable.set(&key.name, None),
            _ => {}
        }
        self.state.policies.set(key, policy);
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
        let subject = Subject::Queue(name.clone());
        let resumes_at = settings.as_ref().and_then(|it| it.paused_until).filter(|&at| at > now);
        self.move_pause(&subject, old.as_ref().and_then(|gate| gate.resumes_at), resumes_at);
        if let Some(settings) = settings {
            self.update_unfinished();
            let count = || self.state.in_flight(self.state.by_queue.get(name));
            let in_flight = old.map_or_else(count, |gate| gate.in_flight);
            self.queues
                .gates
                .insert(name.clone(), Gate { settings, in_flight, resumes_at, blocker: None });
        }
        self.schedule_sweeps(name, true);
        self.review.fairness |= was_fair != self.queues.is_fair(name);
        self.recheck_limits(&subject);
    }

    pub(super) fn move_pause(
        &mut self,
        subject: &Subject,
        from: Option<Timestamp>,
        to: Option<Timestamp>,
    ) {
        if let Some(at) = from {
            self.pauses.remove(&(at, subject.clone()));
        }
        self.pauses.extend(to.map(|at| (at, subject.clone())));
    }

    /// Matches strands with their rules again, if policies have changed since the last call.
    pub fn review(&mut self) {
        let PendingReview { rules, fairness } = std::mem::take(&mut self.review);
        if rules || fairness {
            self.review_strands(fairness);
        }
        if rules {
            for subject in self.windows.subjects() {
                self.recheck_limits(&subject);
            }
        }
        self.park_withheld();
    }

    /// Opens or closes the queue's gate, and works out its head again.
    pub(super) fn check_gate(&mut self, name: &QueueName) {
        let mut blocker = None;
        if let Some(gate) = self.queues.gates.get_mut(name) {
            let limits = gate.settings.limits;
            let is_spent = self.windows.is_spent(&limits, || Subject::Queue(name.clone()));
            let reasons = [Blocker::Paused, Blocker::QueueLimit];
            blocker = gate.check(gate.settings.is_paused, limits, is_spent, reasons);
        }
        if self.state.blocked_queues.get(name) != blocker {
            self.state.blocked_queues.set(name, blocker);
            self.has_unblocked |= blocker.is_none();
        }
        self.queues.change(name, |_| {});
    }

    /// Counts a job into flight, or out of it.
    pub(super) fn count_in_flight(&mut self, spec: &Spec, change: i32) {
        if let Some(gate) = self.queues.gates.get_mut(&spec.queue) {
            gate.in_flight = gate.in_flight.saturating_add_signed(change);
            if gate.settings.limits.max_in_flight.is_some() {
                self.check_gate(&spec.queue);
            }
        }
        if let Some(gate) = self.types.gate_mut(&spec.kind) {
            gate.in_flight = gate.in_flight.saturating_add_signed(change);
            self.check_type(&spec.kind);
        }
        if let Some(name) = &spec.strand {
            self.change_strand(name, |strand| {
                strand.in_flight = strand.in_flight.saturating_add_signed(change)
            });
        }
    }

    pub fn end_pauses(&mut self, now: Timestamp) {
        while self.pauses.first().is_some_and(|(at, _)| *at <= now)
            && let Some((_, subject)) = self.pauses.pop_first()
        {
            let resumes_at = match &subject {
                Subject::Queue(name) => {
                    self.queues.gates.get_mut(name).map(|it| &mut it.resumes_at)
                }
                Subject::Type(name) => self.types.gate_mut(name).map(|it| &mut it.resumes_at),
                Subject::Strand(_) => None,
            };
            if let Some(resumes_at) = resumes_at {
                *resumes_at = None;
            }
            self.recheck_limits(&subject);
        }
    }

    fn limits(&self, subject: &Subject) -> Option<Limits> {
        match subject {
            Subject::Queue(name) => self.queues.gates.get(name).map(|gate| gate.settings.limits),
            Subject::Type(name) => self.types.gate(name).map(|gate| gate.settings.limits),
            Subject::Strand(name) => self.strands.rule(name).map(|rule| rule.limits),
        }
    }

    /// What taking this job adds to the windows of its queue, its type and its strand.
    pub fn recent_takes(&self, now: Timestamp, spec: &Spec) -> Vec<(Subject, Timestamp, u32)> {
        let mut buckets = Vec::new();
        let mut add = |subject| {
            if let Some(period) = self.limits(&subject).and_then(|limits| limits.period()) {
                let (at, takes) = self.windows.next_bucket(&subject, now, period);
                buckets.push((subject, at, takes));
            }
        };
        if self.queues.gates.contains_key(&spec.queue) {
            add(Subject::Queue(spec.queue.clone()));
        }
        if self.types.gate(&spec.kind).is_some() {
            add(Subject::Type(spec.kind.clone()));
        }
        if let Some(strand) = &spec.strand {
            add(Subject::Strand(strand.clone()));
        }
        buckets
    }

    pub fn set_recent_takes(&mut self, subject: &Subject, at: Timestamp, takes: u32) {
        self.windows.set_bucket(subject, at, takes);
        self.recheck_limits(subject);
        self.park_withheld();
    }

    /// The jobs of a bucket have left for their workers.
    pub fn note_sent(&mut self, subject: &Subject, at: Timestamp, takes: u32, now: Timestamp) {
        self.windows.note_sent(subject, at, takes, now);
        self.windows.schedule(subject, self.limits(subject).and_then(|limits| limits.period()));
    }

    /// To be called when the clock has stepped, or takes would count for the wrong time.
    pub fn step_windows(&mut self, step: ClockStep) {
        self.windows.step(step);
        for subject in self.windows.subjects() {
            self.recheck_limits(&subject);
        }
    }

    /// To be called when the window or the limits of a subject have changed.
    pub(super) fn recheck_limits(&mut self, subject: &Subject) {
        self.windows.schedule(subject, self.limits(subject).and_then(|limits| limits.period()));
        match subject {
            Subject::Queue(name) => self.check_gate(name),
            Subject::Type(name) => self.check_type(name),
            Subject::Strand(name) => self.change_strand(name, |_| {}),
        }
    }
}
