//! The memory that uncommitted writes may hold, in one transaction and in all.

use crate::queue::{Error, Result};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The most that one transaction may write.
pub const MAX_TRANSACTION_BYTES: usize = 256 << 20;

/// What all clients' uncommitted writes may hold together.
pub struct Budget {
    limit_bytes: usize,
    used_bytes: AtomicUsize,
}

/// One transaction's part of the budget, given back when it is dropped.
pub struct Share {
    budget: Arc<Budget>,
    bytes: usize,
}

pub fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_TRANSACTION_BYTES { Err(Error::TransactionTooLarge { bytes }) } else { Ok(()) }
}

impl Budget {
    pub fn new(limit_bytes: usize) -> Self {
        Self { limit_bytes, used_bytes: AtomicUsize::new(0) }
    }
}

impl Share {
    pub fn new(budget: Arc<Budget>) -> Self {
        Self { budget, bytes: 0 }
    }

    pub fn grow_to(&mut self, bytes: usize) -> Result<()> {
        check_size(bytes)?;
        let (more, limit_bytes) = (bytes.saturating_sub(self.bytes), self.budget.limit_bytes);
        let grow = |used: usize| Some(used + more).filter(|&used| used <= limit_bytes);
        if self.budget.used_bytes.fetch_update(Relaxed, Relaxed, grow).is_err() {
            return Err(Error::WriteMemoryFull { limit_bytes });
        }
        self.bytes += more;
        Ok(())
    }

    pub fn shrink_to(&mut self, bytes: usize) {
        if bytes < self.bytes {
            self.budget.used_bytes.fetch_sub(self.bytes - bytes, Relaxed);
            self.bytes = bytes;
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}
