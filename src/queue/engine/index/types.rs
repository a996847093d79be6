//! The gates of job types. Closing one takes that type's jobs out of each queue that has any, in one
//! step for each queue, however many they are.

use super::Index;
use super::gate::Gate;
use crate::queue::job::{Blocker, QueueName, Subject, Timestamp};
use crate::queue::policy::TypeSettings;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::sync::Arc;

/// The types that have settings.
#[derive(Default)]
pub struct Types {
    /// Each with every queue that offers a job of it, and perhaps some that no longer do.
    by_name: FxHashMap<Arc<str>, (Gate<TypeSettings>, BTreeSet<QueueName>)>,
}

impl Types {
    pub fn gate(&self, kind: &Arc<str>) -> Option<&Gate<TypeSettings>> {
        self.by_name.get(kind).map(|(gate, _)| gate)
    }

    pub fn gate_mut(&mut self, kind: &Arc<str>) -> Option<&mut Gate<TypeSettings>> {
        self.by_name.get_mut(kind).map(|(gate, _)| gate)
    }

    /// Whether the type is open, for a queue that is changing its jobs of it.
    pub fn is_open_in(&mut self, kind: &Arc<str>, queue: &QueueName) -> bool {
        let Some((gate, queues)) = self.by_name.get_mut(kind) else { return true };
        if !queues.contains(queue) {
            queues.insert(queue.clone());
        }
        gate.blocker.is_none()
    }
}

impl Index {
    pub(super) fn set_type(
        &mut self,
        now: Timestamp,
        kind: &Arc<str>,
        settings: Option<Arc<TypeSettings>>,
    ) {
        let subject = Subject::Type(kind.clone());
        let old = self.types.by_name.remove(kind).map(|(gate, _)| gate);
        let resumes_at = settings.as_ref().and_then(|it| it.paused_until).filter(|&at| at > now);
        self.move_pause(&subject, old.as_ref().and_then(|gate| gate.resumes_at), resumes_at);
        let mut queues = self.queues.with_type(kind);
        self.open_type(kind, true, &mut queues);
        if let Some(settings) = settings {
            self.update_unfinished();
            let count = || self.state.in_flight(self.state.by_type.get(kind));
            let in_flight = old.map_or_else(count, |gate| gate.in_flight);
            let gate = Gate { settings, in_flight, resumes_at, blocker: None };
            self.types.by_name.insert(kind.clone(), (gate, queues));
        }
        self.recheck_limits(&subject);
    }

    /// Opens or closes the type's gate.
    pub(super) fn check_type(&mut self, kind: &Arc<str>) {
        let mut blocker = None;
        if let Some((gate, queues)) = self.types.by_name.get_mut(kind) {
            let (was_open, limits) = (gate.blocker.is_none(), gate.settings.limits);
            let is_spent = self.windows.is_spent(&limits, || Subject::Type(kind.clone()));
            let reasons = [Blocker::TypePaused, Blocker::TypeLimit];
            blocker = gate.check(gate.settings.is_paused, limits, is_spent, reasons);
            if was_open != blocker.is_none() {
                let mut queues = std::mem::take(queues);
                self.open_type(kind, blocker.is_none(), &mut queues);
                self.types.by_name.entry(kind.clone()).and_modify(|(_, own)| *own = queues);
            }
        }
        if self.state.blocked_types.get(kind) != blocker {
            self.state.blocked_types.set(kind, blocker);
            self.has_unblocked |= blocker.is_none();
        }
    }

    /// Also drops the queues that have no job of the type.
    fn open_type(&mut self, kind: &Arc<str>, is_open: bool, queues: &mut BTreeSet<QueueName>) {
        queues.retain(|name| {
            let mut has_any = false;
            self.queues.change(name, |queue| {
                has_any = queue.has_type(kind);
                for line in &mut queue.lines {
                    line.plain.change(kind, is_open, |_| {});
                    line.offers.change(kind, is_open, |_| {});
                }
            });
            has_any
        });
    }
}
