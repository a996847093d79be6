//! Metrics, probes and logs.

use crate::support::{Server, jobwire};
use itertools::Itertools;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Stdio;

fn start() -> Server {
    Server::start_with(&["--metrics-listen", "127.0.0.1:0"])
}

/// The status and the body.
fn get(server: &Server, path: &str) -> (u16, String) {
    let log = server.log();
    let address = log.split_once("http://").unwrap().1.split_once('/').unwrap().0;
    let mut socket = TcpStream::connect(address).unwrap();
    write!(socket, "GET {path} HTTP/1.1\r\nHost: {address}\r\n\r\n").unwrap();
    let response = std::io::read_to_string(socket).unwrap();
    (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.into())
}

fn value(page: &str, series: &str) -> f64 {
    let found = page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    found.unwrap_or_else(|| panic!("no {series} in {page}")).parse().unwrap()
}

#[tokio::test]
async fn metrics_follow_the_jobs() {
    let server = start();
    let client = server.connect().await;
    client.run("INSERT INTO jobs (type, run_at) SELECT 't', now() - interval '5 min' FROM generate_series(1, 4)").await;
    client.run("SELECT receipt FROM jobs LIMIT 3 FOR TAKE").await;
    client.run("SELECT ack(receipt) FROM jobs WHERE id = 1").await;
    client.run("SELECT bury(receipt) FROM jobs WHERE id = 2").await;
    client.run("UPDATE queues SET paused = true").await;
    let (status, page) = get(&server, "/metrics");
    assert_eq!(status, 200);
    for (series, expected) in [
        (r#"jobwire_jobs{database="jobs",queue="default",status="ready"}"#, 1),
        (r#"jobwire_jobs{database="jobs",queue="default",status="in_flight"}"#, 1),
        (r#"jobwire_jobs{database="jobs",queue="default",status="dead"}"#, 1),
        (r#"jobwire_jobs{database="jobs",queue="default",status="retrying"}"#, 0),
        (r#"jobwire_queue_paused{database="jobs",queue="default"}"#, 1),
        (r#"jobwire_enqueued_total{database="jobs",queue="default"}"#, 4),
        (r#"jobwire_taken_total{database="jobs",queue="default"}"#, 3),
        (r#"jobwire_completed_total{database="jobs",queue="default"}"#, 1),
        (r#"jobwire_dead_total{database="jobs",queue="default"}"#, 1),
        (r#"jobwire_wait_seconds_bucket{le="120.0"}"#, 0),
        (r#"jobwire_wait_seconds_bucket{le="600.0"}"#, 3),
        (r#"jobwire_run_seconds_bucket{le="+Inf"}"#, 2),
        ("jobwire_connections", 1),
    ] {
        assert_eq!(value(&page, series), f64::from(expected), "{series}");
    }
    let age = value(&page, r#"jobwire_oldest_ready_seconds{database="jobs",queue="default"}"#);
    assert!((300.0..600.0).contains(&age));
    assert!(value(&page, "jobwire_sync_seconds_count") >= 5.0);
    assert!(value(&page, "process_resident_memory_bytes") > 1e6);
    assert_eq!(["/healthz", "/readyz", "/"].map(|path| get(&server, path).0), [200, 200, 404]);
}

#[tokio::test]
async fn each_database_has_its_own_series_until_it_is_dropped() {
    let server = start();
    let admin = server.connect().await;
    admin.run("CREATE DATABASE shop").await;
    admin.enqueue(1).await;
    let shop = server.connect_to("shop").await;
    shop.enqueue(3).await;
    shop.run("SELECT fail(receipt) FROM jobs FOR TAKE").await;
    let (_, page) = get(&server, "/metrics");
    for (series, expected) in [
        (r#"jobwire_jobs{database="jobs",queue="default",status="ready"}"#, 1),
        (r#"jobwire_jobs{database="shop",queue="default",status="ready"}"#, 2),
        (r#"jobwire_enqueued_total{database="shop",queue="default"}"#, 3),
        (r#"jobwire_type_failed_total{database="shop",type="t"}"#, 1),
    ] {
        assert_eq!(value(&page, series), f64::from(expected), "{series}");
    }
    assert!(!page.contains(r#"jobwire_type_failed_total{database="jobs""#));
    admin.run("DROP DATABASE shop WITH (FORCE); CREATE DATABASE shop").await;
    assert!(!get(&server, "/metrics").1.contains("shop"));
}

#[tokio::test]
async fn queue_names_are_escaped_and_their_number_is_bounded() {
    let server = start();
    let client = server.connect().await;
    let sql = "INSERT INTO jobs (queue, type) SELECT $1::text, 't' FROM generate_series(1, 2)";
    client.execute(sql, &[&"a\"} 1\nb\\"]).await.unwrap();
    client
        .run("INSERT INTO jobs (queue, type) SELECT 'q' || n, 't' FROM generate_series(1, 600) n")
        .await;
    let (_, page) = get(&server, "/metrics");
    assert_eq!(
        value(&page, r#"jobwire_jobs{database="jobs",queue="a\"} 1\nb\\",status="ready"}"#),
        2.0
    );
    assert_eq!(
        value(&page, r#"jobwire_jobs{database="jobs",queue="(other)",status="ready"}"#),
        101.0
    );
    assert_eq!(value(&page, r#"jobwire_enqueued_total{database="jobs",queue="(other)"}"#), 101.0);
    for family in ["jobwire_enqueued_total", "jobwire_oldest_ready_seconds"] {
        assert_eq!(page.lines().filter(|line| line.starts_with(family)).count(), 501);
    }
}

#[tokio::test]
async fn the_manual_lists_every_metric_and_the_alerts_and_the_dashboard_use_no_other() {
    // A cluster's node has all the metrics of a single server, and more.
    let peer = format!("127.2.{}.{}:7501", fastrand::u8(1..255), fastrand::u8(1..255));
    let node = [
        "--node-id=1",
        "--peer-timeout=2min",
        "--peer-listen",
        &peer,
        &format!("--peers=1={peer}"),
    ];
    let server = Server::start_with(&[&node[..], &["--metrics-listen", "127.0.0.1:0"]].concat());
    server.logs("serving as node").await;
    server.connect().await.enqueue(1).await;
    server.connect().await.eventually("SELECT lag IS NOT NULL FROM cluster_nodes", "t").await;
    let (_, page) = get(&server, "/metrics");
    let (name, read) =
        (regex::Regex::new(r"\b(jobwire|process)_[a-z_]+").unwrap(), |file: &str| {
            std::fs::read_to_string(format!("{}/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap()
        });
    let names = |text: &str| name.find_iter(text).map(|it| it.as_str().to_owned()).collect_vec();
    let manual = read("docs/operations.md");
    for family in names(&page.lines().filter(|line| line.starts_with("# TYPE")).join("\n")) {
        assert!(manual.contains(&family), "{family} is not in the manual");
    }
    let served = names(&page.lines().filter(|line| !line.starts_with('#')).join("\n"));
    for file in ["deploy/prometheus/alerts.yml", "deploy/grafana/dashboard.json"] {
        let used = names(&read(file));
        assert!(!used.is_empty());
        used.iter().for_each(|used| assert!(served.contains(used), "{file} uses {used}"));
    }
}

#[test]
fn a_json_log_is_json_to_its_last_line() {
    let directory = tempfile::tempdir().unwrap();
    let serve = || {
        let mut command = jobwire();
        command.args(["serve", "--log-format=json", "--listen=127.0.0.1:0", "--data-dir"]);
        command.arg(directory.path()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let first_line = |process: &mut std::process::Child| {
        let line = BufReader::new(process.stderr.as_mut().unwrap()).lines().next();
        let line: serde_json::Value = serde_json::from_str(&line.unwrap().unwrap()).unwrap();
        format!("{} {}", line["level"], line["message"])
    };
    let mut first = serve();
    let started = first_line(&mut first);
    let mut second = serve();
    let refused = first_line(&mut second);
    first.kill().unwrap();
    assert!(!first.wait().unwrap().success() && !second.wait().unwrap().success());
    assert!(started.starts_with(r#""INFO" "jobwire "#), "{started}");
    assert!(refused.starts_with(r#""ERROR""#) && refused.contains("is in use"), "{refused}");
}
