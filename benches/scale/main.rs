//! The server under large backlogs and long loads: `cargo bench --bench scale [CASE...]`.
//!
//! All the cases together take about half an hour, 3 GiB of memory and 10 GiB of disk.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "this is how a benchmark fails"
)]

mod backlogs;
mod habits;
#[allow(dead_code, reason = "the other benchmarks use the rest")]
#[path = "../load/mod.rs"]
mod load;
mod pauses;
mod resources;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/server/support/mod.rs"]
mod support;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use load::{BULK, Load, compare, fill};
use support::Server;

const MILLION: usize = 1_000_000;

type Case = (&'static str, fn() -> LocalBoxFuture<'static, ()>);

const CASES: [Case; 16] = [
    ("waiting", || backlogs::waiting().boxed_local()),
    ("scheduled", || backlogs::scheduled().boxed_local()),
    ("taken", || backlogs::taken().boxed_local()),
    ("queues", || backlogs::queues().boxed_local()),
    ("listeners", || backlogs::listeners().boxed_local()),
    ("due", || pauses::due().boxed_local()),
    ("expiring", || pauses::expiring().boxed_local()),
    ("edits", || pauses::edits().boxed_local()),
    ("takes", || pauses::takes().boxed_local()),
    ("rules", || pauses::rules().boxed_local()),
    ("defaults", || habits::defaults().boxed_local()),
    ("pgbench", || habits::pgbench().boxed_local()),
    ("finished", || resources::finished().boxed_local()),
    ("small", || resources::small_host().boxed_local()),
    ("payloads", || resources::payloads().boxed_local()),
    ("soak", || resources::soak().boxed_local()),
];

fn forgetful_server() -> Server {
    Server::start_with(&["--keep-completed", "0"])
}

/// Prints a load's speed on `server` as a share of the bulk shape's on an empty one.
fn report_speed(what: &str, server: &Server, load: Load) {
    let [base, rate] = compare([(&forgetful_server(), BULK), (server, load)]);
    println!("{what}: {:.0}% ({rate:.0} jobs/s against {base:.0})", 100.0 * rate / base);
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let mut names: Vec<_> = std::env::args().skip(1).filter(|name| name != "--bench").collect();
    let known = CASES.map(|(name, _)| name);
    if names.is_empty() {
        names = known.map(String::from).into();
    }
    for name in names {
        let case = CASES.iter().find(|case| case.0 == name);
        case.unwrap_or_else(|| panic!("{name} is none of {known:?}")).1().await;
    }
}
