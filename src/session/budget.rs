//! The memory that uncommitted writes may hold, in one transaction and in all.

use crate::refusal::{Refusal, Result, SqlState};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub const MAX_TRANSACTION_BYTES: usize = 256 << 20;

pub struct Budget {
    limit_bytes: usize,
    used_bytes: AtomicUsize,
}

/// One session's part of the budget, given back when it is dropped.
pub struct Share {
    budget: Arc<Budget>,
    bytes: usize,
}

pub fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_TRANSACTION_BYTES {
        return Err(Refusal::too_large(
            "what the transaction writes",
            bytes,
            MAX_TRANSACTION_BYTES,
        ));
    }
    Ok(())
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
        let (Budget { limit_bytes, used_bytes }, more) =
            (&*self.budget, bytes.saturating_sub(self.bytes));
        let grow = |used: usize| Some(used + more).filter(|used| used <= limit_bytes);
        used_bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grow).map_err(|_| {
            Refusal::new(
                SqlState::OUT_OF_MEMORY,
                format!("the uncommitted writes of all sessions would pass the limit of {limit_bytes} bytes"),
                "Commit in smaller parts, try again later, or raise --write-memory.",
            )
        })?;
        self.bytes += more;
        Ok(())
    }

    pub fn shrink_to(&mut self, bytes: usize) {
        if bytes < self.bytes {
            self.budget
                .used_bytes
                .fetch_sub(std::mem::replace(&mut self.bytes, bytes) - bytes, Ordering::Relaxed);
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}
