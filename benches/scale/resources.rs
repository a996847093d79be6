//! Whether memory and disk stay within bounds, and come back.

use crate::load::{BULK, Load, Queues, median};
use crate::support::Server;
use crate::{MILLION, forgetful_server};
use itertools::Itertools;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// A file may go while it is being counted.
fn disk_bytes(path: &Path) -> u64 {
    let inside = std::fs::read_dir(path).into_iter().flatten().flatten();
    path.metadata().map_or(0, |file| file.blocks() * 512)
        + inside.map(|entry| disk_bytes(&entry.path())).sum::<u64>()
}

fn run_jobs(server: &Server, load: Load, count: usize) {
    let running = load.start(server);
    while running.acked() < count {
        running.jobs_per_second(Duration::from_millis(20));
    }
}

pub async fn finished() {
    let server = Server::start();
    let sizes = (0..4).map(|_| {
        run_jobs(&server, BULK, 2 * MILLION);
        server.settled_memory_bytes() >> 20
    });
    println!("memory with 2M, 4M, 6M and 8M finished jobs: {:?} MiB", sizes.collect_vec());
}

pub async fn small_host() {
    let server = Server::start_with(&["--memory", "64MiB"]);
    let (client, payload) = (server.connect().await, "x".repeat(254));
    let rows = vec![format!("('other', 't', '\"{payload}\"')"); 100].join(", ");
    for _ in 0..1000 {
        client.run(&format!("INSERT INTO jobs (queue, type, payload) VALUES {rows}")).await;
    }
    assert_eq!(client.run("SELECT count(*) FROM jobs WHERE payload <> '0'").await, "100000");
    run_jobs(&server, Load { queues: Queues::One("other"), ..BULK }, MILLION);
    println!(
        "peak memory with --memory 64MiB, while 1M jobs pass through a backlog of 100,000: {} MiB",
        server.memory_bytes("VmHWM") >> 20
    );
}

pub async fn payloads() {
    for (payload_bytes, jobs_per_request) in [
        (16, 100),
        (256, 100),
        (1000, 100),
        (1100, 100),
        (4 << 10, 100),
        (64 << 10, 8),
        (1 << 20, 1),
    ] {
        let server = forgetful_server();
        let running = Load { payload_bytes, jobs_per_request, ..BULK }.start(&server);
        let rate = running.jobs_per_second(Duration::from_secs(6));
        let mib = rate * payload_bytes as f64 / f64::from(1 << 20);
        println!("payloads of {payload_bytes} bytes: {rate:.0} jobs/s, {mib:.0} MiB/s");
    }

    let server = forgetful_server();
    let client = server.connect().await;
    let sql = "INSERT INTO jobs (queue, type, payload)
               SELECT 'other', 't', to_jsonb($1::text) FROM generate_series(1, 1000)";
    let insert = client.prepare(sql).await.unwrap();
    for _ in 0..250 {
        let text: String = std::iter::repeat_with(fastrand::alphanumeric).take(4094).collect();
        client.execute(&insert, &[&text]).await.unwrap();
    }
    let full_mib = disk_bytes(server.data_dir()) >> 20;
    run_jobs(&server, Load { producers: 0, queues: Queues::One("other"), ..BULK }, 250_000);
    let (drained, size_mib) = (Instant::now(), || disk_bytes(server.data_dir()) >> 20);
    while size_mib() > full_mib / 8 && drained.elapsed() < Duration::from_secs(120) {
        sleep(Duration::from_secs(1));
    }
    println!(
        "disk with 250,000 jobs of 4 KiB: {full_mib} MiB, and {} MiB {:.0?} after the last",
        size_mib(),
        drained.elapsed()
    );
}

pub async fn soak() {
    let minutes = std::env::var("MINUTES").map_or(15, |minutes| minutes.parse().unwrap());
    let server = forgetful_server();
    let (running, mut rates) = (BULK.start(&server), Vec::new());
    for minute in 1..=minutes {
        rates.extend((0..6).map(|_| running.jobs_per_second(Duration::from_secs(10))));
        println!(
            "minute {minute}: {:.0?} jobs/s, {} MiB of memory, {} MiB of disk",
            &rates[rates.len() - 6..],
            server.memory_bytes("VmRSS") >> 20,
            disk_bytes(server.data_dir()) >> 20
        );
    }
    let (slowest, median) = (rates.iter().copied().fold(f64::MAX, f64::min), median(rates));
    println!(
        "slowest 10 s of {minutes} minutes: {:.0}% of the median, {median:.0} jobs/s",
        100.0 * slowest / median
    );
}
