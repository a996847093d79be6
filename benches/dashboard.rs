//! How soon the dashboard's pages answer, and what open ones cost: `cargo bench --bench dashboard`.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "this is how a benchmark fails"
)]

#[allow(dead_code, reason = "the other benchmarks use the rest")]
mod load;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/server/support/mod.rs"]
mod support;

use load::{BULK, Load, median};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};
use std::thread;
use std::time::{Duration, Instant};
use support::{Client, Server, jobwire};

const PAGES: [&str; 32] = [
    "/",
    "/?span=30d",
    "/jobs",
    "/jobs?before=1000000",
    "/jobs?status=ready",
    "/jobs?status=scheduled",
    "/jobs?status=retrying",
    "/jobs?status=pending",
    "/jobs?status=completed",
    "/jobs?status=dead",
    "/jobs?queue=q3",
    "/jobs?queue=q3&status=completed",
    "/jobs?type=t7",
    "/jobs?type=none",
    "/jobs?type=t7&status=dead",
    "/jobs?strand=customer:77",
    "/jobs?unique_key=key:777",
    "/jobs?to=2020-01-01T00:00",
    "/jobs?q=777",
    "/jobs/777",
    "/jobs/change?action=retry&id=777",
    "/jobs/change?action=delete&status=completed",
    "/failures",
    "/flows",
    "/flows?status=failed",
    "/flow?name=order:777",
    "/workers",
    "/queues",
    "/types",
    "/crons",
    "/cluster",
    "/audit",
];

/// These read every job that they may match.
const SEARCHES: [&str; 3] =
    ["/jobs?q=nowhere", "/jobs?q=user%3D777", "/jobs/change?action=retry&status=dead"];

/// What ten people have open.
const OPEN: [&str; 10] = [
    "/",
    "/",
    "/",
    "/",
    "/jobs",
    "/jobs?status=ready",
    "/failures",
    "/flows",
    "/queues",
    "/workers",
];

struct Dashboard {
    process: Child,
    address: String,
}

impl Dashboard {
    fn start(server: &Server) -> Self {
        let flags = ["web", "--listen=127.0.0.1:0", "--query-timeout=5min", "--url", &server.url()];
        let mut process = jobwire().args(flags).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines =
            BufReader::new(process.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
        let address = lines.find_map(|line| Some(line.split_once("http://")?.1.replace('/', "")));
        Self { process, address: address.unwrap() }
    }

    fn time(&self, path: &str) -> Duration {
        let (began, mut reply) = (Instant::now(), String::new());
        let mut socket = TcpStream::connect(&self.address).unwrap();
        socket
            .write_all(format!("GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n").as_bytes())
            .unwrap();
        socket.read_to_string(&mut reply).unwrap();
        assert!(reply.starts_with("HTTP/1.0 200"), "{path}: {reply}");
        began.elapsed()
    }

    /// At the pace of the pages' own script.
    fn poll(&self, path: &str, until: Instant) {
        let least = Duration::from_secs(3);
        let mut wait = least.mul_f64(fastrand::f64());
        while Instant::now() + wait < until {
            thread::sleep(wait);
            wait = least.max(self.time(path) * 100);
        }
    }
}

impl Drop for Dashboard {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

/// In 8 queues, of 20 types, each with a unique key and one of 10,000 strands.
async fn enqueue(client: &Client, thousand: usize, run_at: &str) {
    let (first, last) = (thousand * 1000, thousand * 1000 + 9999);
    let sql = format!(
        "INSERT INTO jobs (queue, type, strand, unique_key, priority, run_at, backoff_base, payload)
         SELECT 'q' || n % 8, 't' || n / 8 % 20, 'customer:' || n % 10000, 'key:' || n, n % 3, {run_at}, '1 day',
             jsonb_build_object('user', n, 'text', repeat(md5(n::text), 7))
         FROM generate_series({first}, {last}) AS n"
    );
    client.run(&sql).await;
}

/// 3.4M completed, 150,000 dead, 50,000 retrying, 1M ready, 200,000 scheduled and 200,000 in flows.
async fn fill(client: &Client) {
    client.run("SET synchronous_commit = off").await;
    for thousand in (0..3600).step_by(10) {
        enqueue(client, thousand, "now()").await;
        let error = "'Error' || chr(65 + (id % 5)::int) || ': order ' || id";
        let settlings = [
            (format!("bury(receipt, {error})"), 417),
            (format!("fail(receipt, {error})"), 139),
            ("ack(receipt)".into(), 9444),
        ];
        for (call, count) in settlings {
            client.run(&format!("SELECT {call} FROM jobs LIMIT {count} FOR TAKE")).await;
        }
    }
    for first in (0..40_000).step_by(2000) {
        let sql = format!(
            "INSERT INTO jobs (flow, type, after) SELECT 'order:' || n, step, after::text[]
             FROM generate_series({first}, {first} + 1999) AS n,
                 (VALUES ('a', '{{}}'), ('b', '{{a}}'), ('c', '{{a}}'), ('d', '{{a}}'), ('e', '{{b,c,d}}')) AS steps (step, after)"
        );
        client.run(&sql).await;
    }
    for thousand in (3600..4800).step_by(10) {
        let is_later = thousand % 60 == 0;
        enqueue(client, thousand, if is_later { "now() + n * interval '1 s'" } else { "now()" })
            .await;
    }
}

async fn pages() {
    let server = Server::start();
    let client = server.connect().await;
    fill(&client).await;
    println!("{} jobs", client.run("SELECT count(*) FROM jobs").await);
    tokio::time::sleep(Duration::from_secs(10)).await;
    let dashboard = Dashboard::start(&server);
    for path in PAGES {
        let times: Vec<_> = (0..5).map(|_| dashboard.time(path).as_secs_f64() * 1e3).collect();
        println!(
            "{path}: {:.0} ms at first, {:.0} ms at the median",
            times[0],
            median(times.clone())
        );
    }
    for path in SEARCHES {
        println!("{path}: {:.1} s", dashboard.time(path).as_secs_f64());
    }
}

/// One server under load, with the dashboards open and closed in turns.
fn cost(shape: &str, load: Load) {
    const TURN: Duration = Duration::from_secs(6);
    let server = Server::start();
    let (dashboard, running) = (&Dashboard::start(&server), load.start(&server));
    running.jobs_per_second(TURN);
    let turn = |open: &[&'static str]| {
        let until = Instant::now() + TURN;
        thread::scope(|scope| {
            for path in open {
                scope.spawn(move || dashboard.poll(path, until));
            }
            running.jobs_per_second(TURN)
        })
    };
    let (closed, open): (Vec<_>, Vec<_>) = (0..7).map(|_| (turn(&[]), turn(&OPEN))).unzip();
    let (closed, open) = (median(closed), median(open));
    println!(
        "{shape}: {closed:.0} jobs/s with none, {open:.0} with ten open, ratio {:.2}",
        open / closed
    );
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    pages().await;
    cost("bulk", BULK);
    cost("single", Load { jobs_per_request: 1, ..BULK });
}
