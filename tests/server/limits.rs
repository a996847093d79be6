//! Past a limit comes a refusal that names it. Each test caps the server's memory, every reply has
//! a deadline, and a second session must go on working.

use crate::support::{Client, Raw, Server, soon};
use futures::SinkExt;
use itertools::Itertools;

const MIB: usize = 1 << 20;

async fn check_unharmed(server: &Server, bystander: &Client, cap_bytes: usize) {
    bystander.run("INSERT INTO jobs (queue, type) VALUES ('bystander', 't')").await;
    let take = "SELECT queue FROM jobs WHERE queue = 'bystander' FOR TAKE";
    assert_eq!(bystander.run(take).await, "bystander");
    let peak_bytes = server.memory_bytes("VmHWM");
    assert!(peak_bytes < cap_bytes, "the server used {} MiB", peak_bytes / MIB);
}

async fn check_refused(client: &Client, sql: &str, state: &str, limit: &str) {
    let refusal = client.refusal(sql).await;
    let said = format!("{} {}", refusal.message(), refusal.hint().unwrap());
    assert!(refusal.code().code() == state && said.contains(limit), "{sql:.60}: {refusal:?}");
}

#[tokio::test]
async fn a_value_or_a_statement_past_its_limit_is_refused() {
    let server = Server::start();
    let (client, bystander) = (server.connect().await, server.connect().await);
    let receipt = client.leased_job().await;
    for column in ["queue", "unique_key", "strand"] {
        let insert =
            |bytes| format!("INSERT INTO jobs (type, {column}) VALUES ('t', repeat('n', {bytes}))");
        client.run(&insert(1024)).await;
        check_refused(&client, &insert(1025), "54000", "1024").await;
    }
    let document = format!("repeat('1', {})", 16 * MIB + 1);
    let nested = |depth| format!("'{}{}'", "[".repeat(depth), "]".repeat(depth));
    let cases = [
        ("54000", "1024", "INSERT INTO jobs (type) VALUES (repeat('t', 1025))".into()),
        ("54000", "16777216", format!("INSERT INTO jobs (type, payload) VALUES ('t', {document})")),
        ("54000", "16777216", format!("SELECT ack('{receipt}', {document})")),
        ("54000", "16777216", format!("SELECT touch('{receipt}', {document})")),
        ("54000", "16777216", format!("SELECT yield('{receipt}', {document})")),
        ("54000", "67108864", format!("SELECT '{}'", "x".repeat(64 * MIB))),
        ("54000", "tokens", format!("SELECT {}1", "1, ".repeat(1 << 20))),
        ("54001", "200", format!("INSERT INTO jobs (type, payload) VALUES ('t', {})", nested(201))),
        ("54001", "200", format!("SELECT {}::jsonb", nested(1_000_000))),
        ("54001", "2000 tokens", format!("SELECT {}1", "1+".repeat(100_000))),
        ("54001", "50 levels", format!("SELECT {}1{}", "(".repeat(60), ")".repeat(60))),
        ("54001", "10000 columns", format!("SELECT {}", (0..100).map(|n| format!("EXISTS (SELECT {n}, *, *, *, * FROM jobs)")).join(", "))),
        ("54000", "67108864", format!("SELECT {}", vec!["repeat('x', 30000000)"; 30].join(", "))),
        ("54000", "268435456", "INSERT INTO jobs (type) SELECT 't' FROM generate_series(1, 100) RETURNING repeat('x', 10000000)".into()),
        ("54001", "2000 tokens", format!("SELECT {}1{}", "(".repeat(100_000), ")".repeat(100_000))),
        ("54001", "2000 tokens", format!("SELECT 1, 2{}", " UNION SELECT 1, 2".repeat(20_000))),
    ];
    for (state, limit, sql) in cases {
        check_refused(&client, &sql, state, limit).await;
    }
    assert_eq!(client.run(&format!("SELECT 1{}", "::int8::text".repeat(490))).await, "1");
    assert_eq!(client.run(&format!("SELECT jsonb_typeof({})", nested(200))).await, "array");
    check_unharmed(&server, &bystander, 800 * MIB).await;
}

#[tokio::test]
async fn one_transaction_or_copy_cannot_write_without_end() {
    let server = Server::start();
    let (client, bystander) = (server.connect().await, server.connect().await);
    let endless = "INSERT INTO jobs (type, strand) SELECT 't', repeat('s', 1000) FROM generate_series(1, 1e12::bigint)";
    check_refused(&client, endless, "54000", "268435456").await;

    let mut sink =
        std::pin::pin!(client.copy_in("COPY jobs (type, payload) FROM STDIN").await.unwrap());
    let line = bytes::Bytes::from(format!("t\t{}\n", "1".repeat(MIB)));
    for _ in 0..300 {
        soon(sink.send(line.clone())).await.unwrap();
    }
    assert_eq!(soon(sink.finish()).await.unwrap_err().code().unwrap().code(), "54000");
    assert_eq!(client.run("SELECT count(*) FROM jobs").await, "0");
    check_unharmed(&server, &bystander, 1024 * MIB).await;
}

#[tokio::test]
async fn open_transactions_share_one_budget_and_give_it_back() {
    let server = Server::start_with(&["--write-memory", "16MiB"]);
    let (first, second, bystander) =
        (server.connect().await, server.connect().await, server.connect().await);
    let write = "BEGIN; INSERT INTO jobs (type, payload) VALUES ('t', repeat('1', 10000000))";
    first.run(write).await;
    check_refused(&bystander, &write.replace("BEGIN;", ""), "53400", "--write-memory").await;
    check_refused(&second, write, "53400", "--write-memory").await;
    check_unharmed(&server, &bystander, 300 * MIB).await;
    first.run("ROLLBACK").await;
    second.run(&format!("ROLLBACK; {write}; COMMIT")).await;
}

#[tokio::test]
async fn a_session_keeps_only_so_many_statements_and_portals() {
    let server = Server::start();
    let (client, bystander) = (server.connect().await, server.connect().await);
    client
        .run(&(0..10_000).map(|n| format!("PREPARE s{n} AS SELECT 1;")).collect::<String>())
        .await;
    check_refused(&client, "PREPARE more AS SELECT 1", "54000", "10000 prepared statements").await;
    client.run("DEALLOCATE s0; PREPARE more AS SELECT 1; DEALLOCATE ALL").await;
    let large = |name| format!("PREPARE {name} AS SELECT '{}'", "x".repeat(9 * MIB));
    client.run(&large("first")).await;
    check_refused(&client, &large("second"), "54000", "16777216 bytes").await;

    let mut raw = server.raw().await;
    raw.parse("SELECT 1");
    for n in 0..=1000 {
        raw.message(b'B', format!("p{n}\0\0\0\0\0\0\0\0").as_bytes());
    }
    assert_eq!(raw.sync().replies().await, format!("1 {}E:54000 Z:I", "2 ".repeat(1000)));
    check_unharmed(&server, &bystander, 400 * MIB).await;
}

#[tokio::test]
async fn a_connection_past_the_limit_is_told_of_the_flag() {
    let server = Server::start_with(&["--max-connections", "1"]);
    let first = server.connect().await;
    let error = tokio_postgres::connect(&server.url(), tokio_postgres::NoTls).await.err().unwrap();
    let refusal = error.as_db_error().unwrap();
    assert_eq!(refusal.code().code(), "53300");
    assert!(refusal.hint().unwrap().contains("--max-connections"));
    check_unharmed(&server, &first, 200 * MIB).await;
}

#[tokio::test]
async fn the_last_connections_are_kept_for_admins() {
    let server = Server::start_with_admin(&["--max-connections", "6"]);
    let admin = server.connect_as("jobwire", "secret").await;
    admin.run("CREATE USER web PASSWORD 'secret' IN ROLE producer").await;
    let _producers =
        [server.connect_as("web", "secret").await, server.connect_as("web", "secret").await];
    let refused = Client::try_connect(&server.url_as("web", "secret")).await.err().unwrap();
    assert_eq!(refused.code().unwrap().code(), "53300");
    assert_eq!(server.connect_as("jobwire", "secret").await.run("SELECT 1").await, "1");
}

#[tokio::test]
async fn a_transaction_that_fills_the_write_memory_stops_no_settlement_or_pause() {
    let server = Server::start_with(&["--write-memory", "8MiB"]);
    let (worker, hog) = (server.connect().await, server.connect().await);
    let receipts = [worker.leased_job().await, worker.leased_job().await];
    worker.leased_job().await;
    hog.run("BEGIN").await;
    for bytes in [500_000, 10_000, 1] {
        let insert = format!(
            "SAVEPOINT s; INSERT INTO jobs (type, payload) VALUES ('t', to_jsonb(repeat('x', {bytes})))"
        );
        while hog.batch_execute(&insert).await.is_ok() {}
        hog.run("ROLLBACK TO s").await;
    }
    let many = "INSERT INTO jobs (type) SELECT 't' FROM generate_series(1, 100)";
    assert_eq!(worker.sqlstate(many).await, "53400");
    let ack = |receipt| format!("SELECT ack('{receipt}', to_jsonb(repeat('x', 5000)))");
    assert_eq!(worker.run(&ack(&receipts[0])).await, "t");
    assert_eq!(worker.run(&format!("BEGIN; {}; COMMIT", ack(&receipts[1]))).await, "t");
    let rest =
        "SELECT ack(receipt), length(repeat('x', 5000)) FROM jobs WHERE status = 'in_flight'";
    assert_eq!(worker.run(rest).await, "t|5000");
    let names = "SELECT 'q' || n, true FROM generate_series(1, 50) n";
    worker.run(&format!("INSERT INTO queues (name, paused) {names}")).await;
    worker.run("UPDATE queues SET paused = false").await;
}

#[tokio::test]
async fn a_login_that_is_slow_or_long_is_cut_off() {
    let server = Server::start_with_admin(&["--login-timeout", "1s"]);
    let hello = b"\0\x03\0\0user\0jobwire\0\0";
    let (mut silent, mut halfway) = (Raw::open(server.port).await, Raw::open(server.port).await);
    let (silent, halfway) = tokio::join!(silent.replies(), halfway.startup(hello).replies());
    assert!(
        silent == "E:57014 closed" && halfway.ends_with("E:57014 closed"),
        "{silent}, {halfway}"
    );

    let server = Server::start_with_admin(&[]);
    let long = (10_u32 << 10) + 1;
    assert_eq!(
        Raw::open(server.port).await.bytes(&long.to_be_bytes()).replies().await,
        "E:54000 closed"
    );
    let mut raw = Raw::open(server.port).await;
    assert_eq!(
        raw.startup(hello).bytes(b"p").bytes(&long.to_be_bytes()).replies().await,
        "R E:54000 closed"
    );
    check_unharmed(&server, &server.connect_as("jobwire", "secret").await, 200 * MIB).await;
}

#[tokio::test]
async fn a_client_that_stops_reading_costs_little_and_holds_nobody_up() {
    let server = Server::start();
    let bystander = server.connect().await;
    let (mut querying, mut pipelining, mut listening) =
        (server.raw().await, server.raw().await, server.raw().await);
    querying.query("SELECT repeat('x', 100000) FROM generate_series(1, 100000)").send().await;
    (0..1000).for_each(|_| _ = pipelining.query("SELECT repeat('x', 5000000)"));
    pipelining.send().await;
    listening.query("SET jobwire.prefetch = 1000; LISTEN \"jobs:big\"").replies().await;
    for _ in 0..10 {
        bystander.run("INSERT INTO jobs (queue, type, payload) SELECT 'big', 't', repeat('1', 1000000) FROM generate_series(1, 10)").await;
    }
    let held = "SELECT in_flight > 0, ready > 50 FROM queue_stats WHERE queue = 'big'";
    bystander.eventually(held, "t|t").await;
    check_unharmed(&server, &bystander, 500 * MIB).await;
    assert_eq!(bystander.run(held).await, "t|t");
    bystander.run("SELECT pg_cancel_backend(2)").await;
    bystander.eventually("SELECT state FROM pg_stat_activity WHERE pid = 2", "idle").await;
    assert_eq!(
        [querying.reply().await, pipelining.reply().await, listening.reply().await],
        ["T", "T", "A"]
    );
}

#[tokio::test]
async fn an_idle_listener_costs_at_most_50_kib() {
    const LISTENERS: usize = 5000;
    assert!(
        rlimit::increase_nofile_limit(8000).unwrap() >= 8000,
        "raise the hard limit on open files"
    );
    let server = Server::start();
    let client = server.connect().await;
    client.run("SELECT count(*) FROM workers").await;
    let (before_bytes, mut listeners) = (server.memory_bytes("VmRSS"), Vec::new());
    for n in 0..LISTENERS {
        let mut listener = server.raw().await;
        listener.query(&format!("LISTEN \"jobs:{n}\"")).replies().await;
        listeners.push(listener);
    }
    let each_bytes = server.memory_bytes("VmRSS").saturating_sub(before_bytes) / LISTENERS;
    println!("{each_bytes} bytes for each listener");
    assert!(each_bytes <= 50 << 10, "{each_bytes} bytes each");
    client.run("INSERT INTO jobs (queue, type) VALUES ('4321', 't')").await;
    assert_eq!(listeners[4321].reply().await, "A");
}

#[tokio::test]
async fn clients_cannot_use_up_the_files_that_the_store_needs() {
    let mut command = std::process::Command::new("sh");
    command
        .args(["-c", "ulimit -n 128 && exec \"$0\" \"$@\"", env!("CARGO_BIN_EXE_jobwire")])
        .env_clear();
    let server = Server::start_from(command, &[]);
    assert!(server.log().contains("allows only 56 connections"));
    let (client, mut others) = (server.connect().await, Vec::new());
    for _ in 1..56 {
        others.push(server.raw().await);
    }
    let refused = Raw::open(server.port).await.startup(b"\0\x03\0\0user\0test\0\0").replies().await;
    assert_eq!(refused, "E:53300 closed");
    for _ in 0..200 {
        others.push(Raw::open(server.port).await);
    }
    // Enough to make the store open new files.
    for _ in 0..10 {
        client.run("INSERT INTO jobs (type, payload) VALUES ('t', repeat('1', 14000000))").await;
    }
    check_unharmed(&server, &client, 800 * MIB).await;
}

#[tokio::test]
async fn a_backlog_larger_than_the_caches_is_edited_and_taken_whole() {
    let mut server = Server::start_with(&["--memory", "32MiB", "--write-memory", "64MiB"]);
    let payload = "to_jsonb(repeat(md5(id::text), CASE WHEN id % 100 = 0 THEN 99 ELSE 8 END))";
    let fill = format!("SELECT 't', {payload} FROM generate_series(1, 8000) id");
    let client = server.connect().await;
    client.run(&format!("INSERT INTO jobs (type, payload) {fill}")).await;
    client.run("UPDATE jobs SET priority = id % 2").await;
    client.run("BEGIN; DELETE FROM jobs WHERE id > 5000; COMMIT").await;
    server.crash_and_restart();

    let take = format!("SELECT id, payload = {payload} FROM jobs LIMIT 9000 FOR TAKE");
    let expected = (1..=5000).sorted_by_key(|id| id % 2).map(|id| format!("{id}|t")).join("\n");
    assert!(server.connect().await.run(&take).await == expected);
}
