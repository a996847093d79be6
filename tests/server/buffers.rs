//! `--memory` bounds what clients can make the server hold, and one who holds little is served.

use crate::support::{Client, Server};

const MIB: usize = 1 << 20;

async fn small_server() -> (Server, Client) {
    let server = Server::start_with(&["--memory", "64MiB"]);
    let client = server.connect().await;
    (server, client)
}

/// 300 MB of payloads, in 300 jobs.
async fn enqueue_large(client: &Client) {
    let insert = "INSERT INTO jobs (type, payload) SELECT 't', repeat('1', 1000000) FROM generate_series(1, 5)";
    for _ in 0..60 {
        client.run(insert).await;
    }
}

async fn check_unharmed(server: &Server, bystander: &Client) {
    let payload = "1".repeat(500_000);
    bystander
        .run(&format!("INSERT INTO jobs (queue, type, payload) VALUES ('b', 't', '{payload}')"))
        .await;
    assert_eq!(bystander.run("SELECT payload FROM jobs WHERE queue = 'b' FOR TAKE").await, payload);
    let peak_bytes = server.memory_bytes("VmHWM");
    assert!(peak_bytes < 300 * MIB, "the server used {} MiB", peak_bytes / MIB);
}

#[tokio::test]
async fn a_message_that_there_is_no_room_for_is_refused_and_the_session_goes_on() {
    let (server, bystander) = small_server().await;
    let mut senders = Vec::new();
    for _ in 0..20 {
        let mut raw = server.raw().await;
        let length = (30 * MIB as u32 + 4).to_be_bytes();
        raw.bytes(b"Q").bytes(&length).bytes(&vec![b' '; 30 * MIB - 1]).send().await;
        senders.push(raw);
    }
    check_unharmed(&server, &bystander).await;
    assert_eq!(senders[0].bytes(&[0]).replies().await, "E:53400 Z:I");
    assert_eq!(senders[0].query("SELECT 1").replies().await, "T D:1 C:SELECT 1 Z:I");
}

#[tokio::test]
async fn messages_that_stall_half_sent_give_their_memory_back() {
    let (server, bystander) = small_server().await;
    let mut senders = Vec::new();
    for _ in 0..200 {
        let mut raw = server.raw().await;
        raw.bytes(b"Q").bytes(&(MIB as u32).to_be_bytes()).bytes(&vec![b' '; MIB / 5]).send().await;
        senders.push(raw);
    }
    let large = format!("SELECT 1 {}", " ".repeat(4 * MIB));
    crate::support::soon(async { while bystander.simple_query(&large).await.is_err() {} }).await;
    check_unharmed(&server, &bystander).await;
}

#[tokio::test]
async fn replies_that_are_not_read_keep_to_the_memory() {
    let (server, bystander) = small_server().await;
    enqueue_large(&bystander).await;
    let mut deaf = Vec::new();
    for sql in ["SELECT payload FROM jobs LIMIT 100 FOR TAKE", "SELECT payload FROM jobs"] {
        for _ in 0..30 {
            let mut raw = server.raw().await;
            raw.query(sql).send().await;
            deaf.push(raw);
        }
    }
    server.logs("reads no replies").await;
    check_unharmed(&server, &bystander).await;
}

#[tokio::test]
async fn cursors_keep_to_the_memory() {
    let (server, bystander) = small_server().await;
    enqueue_large(&bystander).await;
    let mut readers = Vec::new();
    for _ in 0..10 {
        let reader = server.connect().await;
        let mut count = 0;
        let refusal = loop {
            count += 1;
            let open = format!(
                "DECLARE c{count} CURSOR WITH HOLD FOR SELECT payload FROM jobs; MOVE c{count}"
            );
            if let Err(refusal) = reader.simple_query(&open).await {
                break refusal;
            }
        };
        assert_eq!(refusal.code().unwrap().code(), "53400");
        readers.push(reader);
    }
    assert_eq!(bystander.run("SELECT count(*) FROM jobs").await, "300");
    assert!(server.memory_bytes("VmHWM") < 300 * MIB);
    drop(readers);
    bystander.eventually("SELECT count(*) FROM pg_stat_activity", "1").await;
    check_unharmed(&server, &bystander).await;
}

#[tokio::test]
async fn an_admin_finds_and_ends_a_session_that_has_filled_the_queries_memory() {
    let server = Server::start_with(&["--query-memory", "8MiB"]);
    let (hog, admin) = (server.connect().await, server.connect().await);
    // A set for IN cannot spill, and is held for as long as the cursor has rows left.
    let open = |count| {
        format!(
            "DECLARE c{count} CURSOR WITH HOLD FOR SELECT n FROM generate_series(1, 5000) AS n WHERE n::text NOT IN \
             (SELECT repeat('x', 1000) || m FROM generate_series(1, 60) AS m); MOVE c{count}"
        )
    };
    let mut count = 0;
    while hog.simple_query(&open(count)).await.is_ok() {
        count += 1;
    }
    let sort = "SELECT repeat('x', 1000) || n FROM generate_series(1, 1000) AS n ORDER BY 1";
    assert_eq!(admin.sqlstate(sort).await, "53400");
    let end = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity, generate_series(1, 1000) AS n \
        WHERE pid <> pg_backend_pid() ORDER BY repeat('x', 1000) || n OFFSET 999";
    assert_eq!(admin.run(end).await, "t");
}
