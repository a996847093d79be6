//! Counts the bytes that all queries hold, against a limit.

use crate::sql::refusal::{Refusal, Result, SqlState};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// An operator that holds less than this does not spill: its runs would be too many to merge.
const MIN_RUN_BYTES: usize = 128 << 10;

/// A number of bytes that all queries draw on.
pub struct Quota {
    limit: usize,
    used: Arc<AtomicUsize>,
}

impl Quota {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: Arc::default() })
    }

    /// The same bytes, for those who may go further.
    pub fn with_reserve(&self, bytes: usize) -> Arc<Self> {
        Arc::new(Self { limit: self.limit.saturating_add(bytes), used: self.used.clone() })
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub fn free(&self) -> usize {
        self.limit.saturating_sub(self.used())
    }

    /// Takes `bytes`, unless that would leave less than `to_spare`.
    pub(super) fn try_take(&self, bytes: usize, to_spare: usize) -> bool {
        let room = self.limit.saturating_sub(to_spare);
        let with_more = |used: usize| used.checked_add(bytes).filter(|&total| total <= room);
        self.used.fetch_update(Relaxed, Relaxed, with_more).is_ok()
    }

    pub(super) fn give_back(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
    }
}

/// What one operator holds of the queries' memory. It is given back when this is dropped.
pub struct Memory {
    quota: Arc<Quota>,
    bytes: AtomicUsize,
}

impl Memory {
    pub fn new(quota: Arc<Quota>) -> Self {
        Self { quota, bytes: AtomicUsize::new(0) }
    }

    /// Another count against the same quota, from zero.
    pub fn sibling(&self) -> Self {
        Self::new(self.quota.clone())
    }

    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    /// What no query holds.
    pub fn free_bytes(&self) -> usize {
        self.quota.free()
    }

    /// For what cannot spill. It is refused if the memory is not there.
    pub fn grow(&self, bytes: usize) -> Result<()> {
        if !self.quota.try_take(bytes, 0) {
            return Err(too_big(format!("All queries share {} bytes.", self.quota.limit)));
        }
        self.bytes.fetch_add(bytes, Relaxed);
        Ok(())
    }

    /// For what can spill, which it must do on `false`.
    ///
    /// Such an operator leaves free as much as it holds. Of 1 GiB the first may take 512 MiB, the
    /// one that reads its rows 256 MiB, and so on, so that one big sort starves nobody.
    pub fn try_grow(&self, bytes: usize) -> Result<bool> {
        let wanted = self.bytes() + bytes;
        if wanted <= MIN_RUN_BYTES {
            self.grow(bytes)?;
            return Ok(true);
        }
        let is_granted = self.quota.try_take(bytes, wanted);
        if is_granted {
            self.bytes.fetch_add(bytes, Relaxed);
        }
        Ok(is_granted)
    }

    pub fn shrink(&self, bytes: usize) {
        self.bytes.fetch_sub(bytes, Relaxed);
        self.quota.give_back(bytes);
    }

    pub fn release(&self) {
        self.shrink(self.bytes());
    }

    /// Makes the count `bytes`, for something whose size is measured and not added up.
    pub fn resize(&self, bytes: usize) -> Result<()> {
        match bytes.checked_sub(self.bytes()) {
            Some(0) => {}
            Some(more) => self.grow(more)?,
            None => self.shrink(self.bytes() - bytes),
        }
        Ok(())
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.release();
    }
}

pub(super) fn too_big(detail: String) -> Refusal {
    let message = "the query needs more memory than is left for queries";
    let hint = "Narrow it with WHERE or LIMIT, or raise --query-memory.";
    Refusal::new(SqlState::OUT_OF_MEMORY, message, hint).with_detail(detail)
}
