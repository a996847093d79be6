//! The long run, guided by coverage. `tests/fuzz/run` builds and starts it.

#![no_main]
#![allow(clippy::unwrap_used, reason = "this is how a target fails")]

use jobwire::fuzz::{TARGETS, Target};
use std::sync::LazyLock;

/// The one that `TARGET` names. Its samples are put in the folder `CORPUS`.
static CHOSEN: LazyLock<Target> = LazyLock::new(|| {
    let [name, corpus] = ["TARGET", "CORPUS"].map(|variable| std::env::var(variable).unwrap());
    let target = TARGETS.into_iter().find(|target| target.name == name).unwrap();
    for (number, sample) in (target.samples)().iter().enumerate() {
        std::fs::write(format!("{corpus}/sample-{number}"), sample).unwrap();
    }
    target
});

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&CHOSEN), |bytes: &[u8]| (CHOSEN.run)(bytes));
