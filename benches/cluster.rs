//! Three nodes on one machine: `cargo bench --bench cluster [speed] [failover] [catch-up] [pauses]`.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "this is how a benchmark fails"
)]
#![allow(dead_code, unused_imports, reason = "the tests and other benchmarks use the rest")]

mod load;
#[path = "../tests/durability/cluster/nodes.rs"]
mod nodes;
#[path = "../tests/durability/cluster/proxy.rs"]
mod proxy;
#[path = "../tests/server/support/mod.rs"]
mod support;
#[path = "../tests/durability/tools.rs"]
mod tools;

use load::{BULK, Load, fill, large, median};
use nodes::Cluster;
use std::time::{Duration, Instant};
use support::{Client, Server};

const FLAGS: [&str; 2] = ["--keep-completed", "0"];
const SYNCED: Load = Load { sync: "on", ..BULK };

async fn speed() {
    for (shape, jobs_per_request) in [("bulk", 100), ("single", 1)] {
        let (single, load) = (Server::start_with(&FLAGS), Load { jobs_per_request, ..SYNCED });
        let cluster = Cluster::of_three(&FLAGS).await;
        let [leader, follower, _] = cluster.roles(1).await;
        // They take turns, so that noise falls on all alike. To freeze a node would depose it.
        let turn = |server| {
            let running = load.start(server);
            running.jobs_per_second(Duration::from_secs(1));
            running.jobs_per_second(Duration::from_secs(3))
        };
        let servers = [&single, &cluster.nodes[&leader], &cluster.nodes[&follower]];
        let rounds = [(); 5].map(|()| servers.map(turn));
        let [alone, led, followed] = [0, 1, 2].map(|n| median(rounds.map(|rates| rates[n]).into()));
        assert_eq!(cluster.roles(1).await[0], leader, "the leader changed");
        println!(
            "{shape}: one node {alone:.0} jobs/s; leader {led:.0} ({:.0}% of it); follower {followed:.0} ({:.0}% of the leader)",
            100.0 * led / alone,
            100.0 * followed / led
        );
    }
}

async fn failover() {
    let mut cluster = Cluster::of_three(&FLAGS).await;
    fill(&cluster.connect(1).await, 1_000_000, "now()").await;
    for signal in ["KILL", "STOP", "TERM"] {
        let mut waits = Vec::new();
        for _ in 0..10 {
            let [leader, follower, _] = cluster.roles(1).await;
            let (client, load) =
                (cluster.connect(follower).await, SYNCED.start(&cluster.nodes[&follower]));
            load.jobs_per_second(Duration::from_millis(500));
            let (started, mut longest) = (Instant::now(), Duration::ZERO);
            cluster.nodes[&leader].signal(signal);
            while started.elapsed() < Duration::from_secs(1) {
                let asked = Instant::now();
                client.enqueue(1).await;
                longest = longest.max(asked.elapsed());
            }
            waits.push(longest.as_secs_f64());
            drop(load);
            cluster.node(leader).stop("KILL");
            cluster.node(leader).start_again();
            cluster.connect(leader).await;
        }
        let longest = waits.iter().copied().fold(0.0, f64::max);
        println!(
            "SIG{signal} to the leader: a write waits {:.2} s, and at most {longest:.2} s",
            median(waits)
        );
    }
}

async fn catch_up() {
    let mut cluster = Cluster::of_three(&FLAGS).await;
    let [leader, ..] = cluster.roles(1).await;
    let client = cluster.connect(leader).await;
    fill(&client, 5_000_000, "now()").await;
    let memory = |server: &Server| ["VmRSS", "VmHWM"].map(|field| server.memory_bytes(field) >> 20);
    let load = SYNCED.start(&cluster.nodes[&leader]);
    let (usual, before) =
        (load.jobs_per_second(Duration::from_secs(10)), memory(&cluster.nodes[&leader]));
    cluster.start(4, &[]).unwrap();
    let (started, mut rates) = (Instant::now(), Vec::new());
    cluster.amend(leader, &format!("add 4 {}", cluster.address(4))).await;
    while Client::try_connect(&cluster.nodes[&4].url()).await.is_err() {
        rates.push(load.jobs_per_second(Duration::from_secs(1)));
    }
    let (took, slowest) = (started.elapsed(), rates.iter().copied().fold(f64::MAX, f64::min));
    let count = "SELECT count(*) FROM jobs WHERE queue = 'other'";
    assert_eq!(cluster.connect(4).await.run(count).await, "5000000");
    println!("a new node served after {took:.0?}");
    println!(
        "meanwhile: {:.0} jobs/s, {slowest:.0} in the slowest second, against {usual:.0}",
        median(rates)
    );
    let [led, new] = [leader, 4].map(|id| memory(&cluster.nodes[&id]));
    println!(
        "MiB now and at the peak: leader {before:?} before and {led:?} after, new node {new:?}"
    );
    drop(load);
    std::thread::sleep(Duration::from_secs(5));
    let log = cluster.directory(leader).join("wal");
    let sizes = tools::files(&log).into_iter().map(|name| log.join(name).metadata().unwrap().len());
    println!("the leader's log is then {} MiB", sizes.sum::<u64>() >> 20);
}

/// Both clients are on a follower, which is furthest from the engine that decides.
async fn pauses() {
    for case in 0..3 {
        let cluster = Cluster::of_three(&FLAGS).await;
        let [leader, follower, _] = cluster.roles(1).await;
        let follower = &cluster.nodes[&follower];
        match case {
            0 => large::edits(follower).await,
            1 => large::takes(follower).await,
            _ => large::rules(follower).await,
        }
        assert_eq!(cluster.roles(1).await[0], leader, "the leader changed");
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let names: Vec<_> = std::env::args().skip(1).filter(|name| name != "--bench").collect();
    let all = ["speed", "failover", "catch-up", "pauses"].map(String::from).into();
    for name in if names.is_empty() { all } else { names } {
        match name.as_str() {
            "speed" => speed().await,
            "failover" => failover().await,
            "catch-up" => catch_up().await,
            "pauses" => pauses().await,
            _ => panic!("there is no case {name}"),
        }
    }
}
