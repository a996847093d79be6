//! When each cron is next looked at.

use crate::queue::job::Timestamp;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::sync::Arc;

#[derive(Default)]
pub struct Timetable {
    by_time: BTreeSet<(Timestamp, Arc<str>)>,
    by_name: FxHashMap<Arc<str>, Timestamp>,
}

impl Timetable {
    pub fn set(&mut self, name: &Arc<str>, due: Option<Timestamp>) {
        if let Some(old) = self.by_name.remove(name) {
            self.by_time.remove(&(old, name.clone()));
        }
        self.by_name.extend(due.map(|due| (name.clone(), due)));
        self.by_time.extend(due.map(|due| (due, name.clone())));
    }

    pub fn first(&self) -> Option<&(Timestamp, Arc<str>)> {
        self.by_time.first()
    }
}
