//! What each worker has in flight, as far as the blame for a loss goes.

use super::queues::Suspects;
use crate::queue::job::Holder;
use rustc_hash::FxHashMap;

/// The load of each holder that has a job in flight.
#[derive(Default)]
pub struct Loads {
    by_holder: FxHashMap<Holder, Load>,
    /// Those whose last suspect has left them since the last dispatch.
    pub cleared: Vec<Holder>,
}

#[derive(Default)]
struct Load {
    in_flight: u32,
    suspects: u32,
    /// Jobs that are lost together go one by one, and the last must not seem to have been alone.
    has_lost: bool,
}

impl Loads {
    pub fn add(&mut self, holder: Holder, is_suspect: bool) {
        let load = self.by_holder.entry(holder).or_default();
        load.in_flight += 1;
        load.suspects += u32::from(is_suspect);
    }

    pub fn remove(&mut self, holder: Holder, is_suspect: bool, is_lost: bool) {
        let Some(load) = self.by_holder.get_mut(&holder) else { return };
        load.in_flight -= 1;
        load.suspects -= u32::from(is_suspect);
        load.has_lost |= is_lost;
        if is_suspect && load.suspects == 0 {
            self.cleared.push(holder);
        }
        if load.in_flight == 0 {
            self.by_holder.remove(&holder);
        }
    }

    /// Whether the holder's one job has had no company in which it could have been lost.
    pub fn is_alone(&self, holder: Holder) -> bool {
        self.by_holder.get(&holder).is_none_or(|load| load.in_flight == 1 && !load.has_lost)
    }

    pub fn suspects_for(&self, holder: Holder) -> Suspects {
        match self.by_holder.get(&holder) {
            Some(load) if load.suspects > 0 => Suspects::Barred,
            _ => Suspects::Allowed,
        }
    }
}
