//! What a session keeps by name, within a count and a size.

use crate::sql::refusal::{Refusal, Result, SqlState};
use std::collections::HashMap;

/// The unnamed item is outside the limits, as each new one replaces the last.
pub struct Named<T> {
    what: &'static str,
    max_items: usize,
    max_bytes: usize,
    unnamed: Option<T>,
    named: HashMap<String, (T, usize)>,
    bytes: usize,
}

impl<T> Named<T> {
    pub fn new(what: &'static str, max_items: usize, max_bytes: usize) -> Self {
        Self { what, max_items, max_bytes, unnamed: None, named: HashMap::new(), bytes: 0 }
    }

    pub fn is_taken(&self, name: &str) -> bool {
        !name.is_empty() && self.named.contains_key(name)
    }

    pub fn get(&self, name: &str) -> Option<&T> {
        if name.is_empty() {
            self.unnamed.as_ref()
        } else {
            self.named.get(name).map(|(item, _)| item)
        }
    }

    pub fn insert(
        &mut self,
        name: &str,
        item: T,
        weight_bytes: impl FnOnce(&T) -> usize,
    ) -> Result<()> {
        if name.is_empty() {
            self.unnamed = Some(item);
            return Ok(());
        }
        let Self { what, max_items, max_bytes, .. } = *self;
        let bytes = name.len() + weight_bytes(&item);
        let message = if self.named.len() >= max_items {
            format!("a session can have at most {max_items} {what}")
        } else if self.bytes + bytes > max_bytes {
            format!("a session can have at most {max_bytes} bytes of {what}")
        } else {
            self.bytes += bytes;
            self.named.insert(name.into(), (item, bytes));
            return Ok(());
        };
        Err(Refusal::new(
            SqlState::LIMIT_EXCEEDED,
            message,
            "Close those that are no longer needed.",
        ))
    }

    pub fn remove(&mut self, name: &str) -> Option<T> {
        if name.is_empty() {
            return self.unnamed.take();
        }
        let (item, bytes) = self.named.remove(name)?;
        self.bytes -= bytes;
        Some(item)
    }

    pub fn retain(&mut self, mut keeps: impl FnMut(&str, &mut T) -> bool) {
        self.unnamed.take_if(|item| !keeps("", item));
        self.named.retain(|name, (item, bytes)| {
            let is_kept = keeps(name, item);
            if !is_kept {
                self.bytes -= *bytes;
            }
            is_kept
        });
    }
}
