//! What a session keeps by name, within a count, a size, and its share of the buffers' memory.

use crate::queue::BufferShare;
use crate::sql::refusal::{Refusal, Result, SqlState};
use std::collections::HashMap;

/// The unnamed item is outside the session's own limits, as each new one replaces the last.
pub struct Named<T> {
    what: &'static str,
    max_items: usize,
    max_bytes: usize,
    unnamed: Option<(T, Weight)>,
    named: HashMap<String, (T, Weight)>,
    total: Weight,
    share: BufferShare,
}

/// What an item counts for.
#[derive(Clone, Copy, Default)]
pub struct Weight {
    /// Against the session's own limit.
    pub own_bytes: usize,
    /// Against the memory that all sessions share.
    pub shared_bytes: usize,
}

impl Weight {
    fn subtract(&mut self, other: Self) {
        self.own_bytes -= other.own_bytes;
        self.shared_bytes -= other.shared_bytes;
    }
}

impl<T> Named<T> {
    pub fn new(what: &'static str, max_items: usize, max_bytes: usize, share: BufferShare) -> Self {
        let (unnamed, named, total) = Default::default();
        Self { what, max_items, max_bytes, unnamed, named, total, share }
    }

    pub fn is_taken(&self, name: &str) -> bool {
        !name.is_empty() && self.named.contains_key(name)
    }

    pub fn get(&self, name: &str) -> Option<&T> {
        let found = if name.is_empty() { self.unnamed.as_ref() } else { self.named.get(name) };
        found.map(|(item, _)| item)
    }

    /// A name that [`Self::is_taken`] must not be given.
    pub fn insert(&mut self, name: &str, item: T, mut weight: Weight) -> Result<()> {
        if name.is_empty() {
            self.remove(name);
            weight.own_bytes = 0;
        } else {
            weight.own_bytes += name.len();
            weight.shared_bytes += name.len() + size_of::<(String, T, Weight)>();
            self.check_room(weight)?;
        }
        self.share.resize(self.total.shared_bytes + weight.shared_bytes)?;
        self.total.own_bytes += weight.own_bytes;
        self.total.shared_bytes += weight.shared_bytes;
        if name.is_empty() {
            self.unnamed = Some((item, weight));
        } else {
            self.named.insert(name.into(), (item, weight));
        }
        Ok(())
    }

    fn check_room(&self, weight: Weight) -> Result<()> {
        let Self { what, max_items, max_bytes, .. } = *self;
        let message = if self.named.len() >= max_items {
            format!("a session can have at most {max_items} {what}")
        } else if self.total.own_bytes + weight.own_bytes > max_bytes {
            format!("a session can have at most {max_bytes} bytes of {what}")
        } else {
            return Ok(());
        };
        let hint = "Close those that are no longer needed.";
        Err(Refusal::new(SqlState::LIMIT_EXCEEDED, message, hint))
    }

    pub fn remove(&mut self, name: &str) -> Option<T> {
        let (item, weight) =
            if name.is_empty() { self.unnamed.take() } else { self.named.remove(name) }?;
        self.total.subtract(weight);
        self.share.shrink_to(self.total.shared_bytes);
        Some(item)
    }

    pub fn retain(&mut self, mut keeps: impl FnMut(&str, &mut T) -> bool) {
        let unnamed = self.unnamed.take_if(|(item, _)| !keeps("", item));
        let named = self.named.extract_if(|name, (item, _)| !keeps(name, item));
        for (_, weight) in unnamed.into_iter().chain(named.map(|(_, dropped)| dropped)) {
            self.total.subtract(weight);
        }
        self.share.shrink_to(self.total.shared_bytes);
    }
}
