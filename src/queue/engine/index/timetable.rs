//! When each cron is next looked at.

use crate::queue::job::Timestamp;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::sync::Arc;

/// The crons that are not paused, soonest first. A tick that is put off moves only its entry here.
#[derive(Default)]
pub struct Timetable {
    by_time: BTreeSet<(Timestamp, Arc<str>)>,
    by_name: FxHashMap<Arc<str>, Timestamp>,
}

impl Timetable {
    /// `None` takes the cron off the timetable.
    pub fn set(&mut self, name: &Arc<str>, due: Option<Timestamp>) {
        if let Some(old) = self.by_name.remove(name) {
            self.by_time.remove(&(old, name.clone()));
        }
        if let Some(due) = due {
            self.by_name.insert(name.clone(), due);
            self.by_time.insert((due, name.clone()));
        }
    }

    pub fn first(&self) -> Option<&(Timestamp, Arc<str>)> {
        self.by_time.first()
    }
}
