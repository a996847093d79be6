//! The long run, guided by coverage. `tests/fuzz/run` builds and starts it.

#![no_main]
#![allow(dead_code, unused_imports, reason = "it takes in whole layers for their parsers")]
#![allow(clippy::unwrap_used, reason = "this is how a target fails")]

#[path = "../../src/catalog/mod.rs"]
mod catalog;
#[path = "../../src/cluster/mod.rs"]
mod cluster;
#[path = "../../src/copy/mod.rs"]
mod copy;
#[path = "../../src/dialect/mod.rs"]
mod dialect;
#[path = "../../src/engine/mod.rs"]
mod engine;
#[path = "../../src/expr/mod.rs"]
mod expr;
#[path = "../../src/format/mod.rs"]
mod format;
#[path = "../../src/job/mod.rs"]
mod job;
#[path = "../../src/pem.rs"]
mod pem;
#[path = "../../src/plan/mod.rs"]
mod plan;
#[path = "../../src/policy/mod.rs"]
mod policy;
#[path = "../../src/query/mod.rs"]
mod query;
#[path = "../../src/refusal.rs"]
mod refusal;
#[path = "../../src/runtime/mod.rs"]
mod runtime;
#[path = "../../src/session/mod.rs"]
mod session;
#[path = "../../src/settings/mod.rs"]
mod settings;
#[path = "../../src/store/mod.rs"]
mod store;
#[path = "../../src/table/mod.rs"]
mod table;
mod targets;
#[path = "../../src/upgrade/mod.rs"]
mod upgrade;
#[path = "../../src/value/mod.rs"]
mod value;
#[path = "../../src/wire/mod.rs"]
mod wire;

use std::sync::LazyLock;
use targets::{TARGETS, Target};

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
