//! Running flows: deciding pending jobs, and the chores that follow a revival or a flow's end.
//!
//! One job's end can decide a million, or a chain of 100,000. So none of this is recursive, and all
//! of it is done a *slice* at a time. The first slice runs in the command that caused it, so a small
//! flow moves on in the same commit. What is left goes to a *backlog*, which takes turns between ticks.
//!
//! The backlog of decisions is not stored. A decision follows from the stored counts alone, so an
//! engine that begins to decide looks at every group once.

mod check;
mod chores;
mod decide;

pub use check::FlowFault;

use super::Engine;
use super::index::Group;
use crate::queue::job::Timestamp;
use crate::queue::store::{Result, Store};
use std::collections::VecDeque;

/// The jobs or steps that one slice may read or change. It is a few milliseconds of work.
const SLICE: usize = 500;
/// A group in the backlog lets the next have a turn after this many.
const TURN: usize = 100;
/// Commands go on with their own flows until a batch has this many changes that no client asked for.
const MAX_UNSEALED_FOR_COMMANDS: usize = 8000;

/// The decisions that are left for later.
#[derive(Default)]
pub struct Backlog {
    groups: VecDeque<Group>,
    /// Set while every group is being looked at, with the last that has been.
    review: Option<Option<Group>>,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty() && self.review.is_none()
    }
}

impl<R: Store> Engine<R> {
    /// For an engine that begins to decide.
    pub(super) fn review_flows(&mut self) {
        self.db.backlog.review = self.db.index.waits.next_group(None).map(|_| None);
    }

    /// Does a slice of the work that the last command has made.
    pub(super) fn advance_flows(&mut self, now: Timestamp) -> Result<()> {
        if self.db.index.waits.woken.is_empty() && self.db.records.chores.fresh.is_empty() {
            return Ok(());
        }
        let has_room =
            self.unsealed_background < MAX_UNSEALED_FOR_COMMANDS && !self.db.stagings.holds_flows();
        let mut budget = if self.decides() && has_room { 4 * SLICE } else { 0 };
        while budget > 0 {
            if let Some(group) = self.db.index.waits.woken.pop_front() {
                if !self.decide_group(now, group, &mut budget)? {
                    self.db.backlog.groups.push_back(group);
                }
            } else if let Some(chore) = self.db.records.chores.fresh.pop() {
                self.do_chore(now, &chore, &mut budget)?;
            } else {
                break;
            }
        }
        // Chores have their own list.
        self.db.records.chores.fresh.clear();
        let woken = std::mem::take(&mut self.db.index.waits.woken);
        if self.decides() {
            self.db.backlog.groups.extend(woken);
        }
        Ok(())
    }

    /// Does a slice of the decisions that were left, and one of the chores.
    pub(super) fn work_off_flows(&mut self, now: Timestamp) -> Result<()> {
        if !self.has_room_for_background() || self.db.stagings.holds_flows() {
            return Ok(());
        }
        let mut budget = SLICE;
        while budget > 0
            && let Some(group) =
                self.db.backlog.groups.pop_front().or_else(|| self.next_to_review())
        {
            let mut turn = TURN;
            if !self.decide_group(now, group, &mut turn)? {
                self.db.backlog.groups.push_back(group);
            }
            budget = budget.saturating_sub(TURN - turn + 1);
        }
        let mut budget = SLICE;
        while budget > 0
            && let Some((_, chore)) =
                self.db.records.chores.first().filter(|(due, _)| *due <= now).cloned()
        {
            self.do_chore(now, &chore, &mut budget)?;
        }
        Ok(())
    }

    fn next_to_review(&mut self) -> Option<Group> {
        let next = self.db.index.waits.next_group(self.db.backlog.review?);
        self.db.backlog.review = next.map(Some);
        next
    }
}
