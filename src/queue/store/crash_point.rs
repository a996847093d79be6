//! Lets a test stop the real checkpoint after one of its steps, as a crash would.

use super::{Fault, Result};
use std::cell::Cell;

/// What a checkpoint has just done. See `tree/checkpoint.rs`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    NewShardsBuilt,
    RangesWidened,
    OneShardIngested,
    AllShardsIngested,
    LastManifestWritten,
}

thread_local! {
    static ARMED: Cell<Option<Step>> = const { Cell::new(None) };
}

/// Makes this thread's next checkpoint fail after `step`.
pub fn arm(step: Step) {
    ARMED.set(Some(step));
}

/// Fails, once, if this thread has armed `step`.
pub fn after(step: Step) -> Result<()> {
    if ARMED.get() != Some(step) {
        return Ok(());
    }
    ARMED.set(None);
    Err(Fault::Store(format!("crashed after {step:?}")))
}
