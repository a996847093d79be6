//! The memory that front ends hold for their clients: messages that have not all arrived, replies
//! that have not been read, prepared statements and cursors.
//!
//! A buffer may grow only while it leaves as much free as it holds. So the largest are refused
//! first, and whoever asks for less than they have still finds room.

use crate::queue::{Error, Result};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A buffer this small is not counted, so that a settlement or an admin's command always fits.
pub const FREE_BUFFER_BYTES: usize = 16 << 10;

/// What all clients' buffers may hold together.
pub struct Buffers {
    limit_bytes: usize,
    used_bytes: AtomicUsize,
}

/// One buffer's part of that, given back when it is dropped.
pub struct BufferShare {
    buffers: Arc<Buffers>,
    bytes: usize,
}

impl Buffers {
    pub fn new(limit_bytes: usize) -> Arc<Self> {
        Arc::new(Self { limit_bytes, used_bytes: AtomicUsize::new(0) })
    }

    pub fn share(self: &Arc<Self>) -> BufferShare {
        BufferShare { buffers: self.clone(), bytes: 0 }
    }

    pub fn free_bytes(&self) -> usize {
        self.limit_bytes.saturating_sub(self.used_bytes.load(Relaxed))
    }
}

impl BufferShare {
    /// To be called with the buffer's size. If it fails, the share is as it was.
    pub fn resize(&mut self, bytes: usize) -> Result<()> {
        let bytes = if bytes > FREE_BUFFER_BYTES { bytes } else { 0 };
        let Buffers { limit_bytes, ref used_bytes } = *self.buffers;
        if bytes > self.bytes {
            let room = limit_bytes.saturating_sub(bytes);
            let grow = |used: usize| Some(used + bytes - self.bytes).filter(|&used| used <= room);
            if used_bytes.fetch_update(Relaxed, Relaxed, grow).is_err() {
                return Err(Error::BuffersFull { limit_bytes });
            }
        } else if bytes < self.bytes {
            used_bytes.fetch_sub(self.bytes - bytes, Relaxed);
        }
        self.bytes = bytes;
        Ok(())
    }

    /// For a buffer that is now no larger than this.
    pub fn shrink_to(&mut self, bytes: usize) {
        // Only growth can be refused.
        let _ = self.resize(bytes.min(self.bytes));
    }

    /// Whether it holds memory that others may be short of.
    pub fn is_in_the_way(&self) -> bool {
        self.bytes > 0 && self.buffers.free_bytes() < self.buffers.limit_bytes / 2
    }

    pub fn refusal(&self) -> Error {
        Error::BuffersFull { limit_bytes: self.buffers.limit_bytes }
    }
}

impl Drop for BufferShare {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}
