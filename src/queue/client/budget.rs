//! The memory that uncommitted writes may hold, in one transaction and in all.
//!
//! Beyond the limit lies a *reserve* for settlements and changes of policy. So whoever fills the
//! budget, workers can still finish their jobs, and an admin can still pause a queue.

use crate::queue::engine::Write;
use crate::queue::{Error, Result};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The most that one transaction may write.
pub const MAX_TRANSACTION_BYTES: usize = 256 << 20;

/// The reserve is a quarter of the limit, and at least this.
const MIN_RESERVE_BYTES: usize = 4 << 20;
/// An open transaction may stay so for ever, so only one smaller than this can use the reserve.
pub const SMALL_TRANSACTION_BYTES: usize = 256 << 10;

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

pub fn may_use_reserve(write: &Write) -> bool {
    matches!(write, Write::Settle(..) | Write::SetPolicy(..) | Write::Audit { .. })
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

    pub fn grow_to(&mut self, bytes: usize, may_use_reserve: bool) -> Result<()> {
        check_size(bytes)?;
        let (more, limit_bytes) = (bytes.saturating_sub(self.bytes), self.budget.limit_bytes);
        let reserve = if may_use_reserve { MIN_RESERVE_BYTES.max(limit_bytes / 4) } else { 0 };
        let most = limit_bytes.saturating_add(reserve);
        let grow = |used: usize| Some(used + more).filter(|&used| used <= most);
        if more > 0 && self.budget.used_bytes.fetch_update(Relaxed, Relaxed, grow).is_err() {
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
