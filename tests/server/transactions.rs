use crate::support::Server;

#[tokio::test]
async fn the_statements_of_a_string_or_a_pipeline_commit_together() {
    let server = Server::start();
    let (client, mut raw) = (server.connect().await, server.raw().await);
    let (good, bad) =
        ("INSERT INTO jobs (type) VALUES ('t')", "INSERT INTO jobs (type) VALUES (NULL)");
    assert_eq!(client.sqlstate(&format!("{good}; SET jobwire.prefetch = 9; {bad}")).await, "23502");
    assert_eq!(
        raw.run(good).run(bad).run(good).sync().replies().await,
        "1 2 C:INSERT 0 1 1 2 E:23502 Z:I"
    );
    assert_eq!(client.run("SELECT id FROM jobs; SHOW jobwire.prefetch").await, "1");
    raw.run(good).run(good).sync().replies().await;
    assert_eq!(client.run("SELECT type FROM jobs").await, "t\nt");
}

#[tokio::test]
async fn a_transaction_reads_its_own_writes_and_nobody_else_does() {
    let server = Server::start();
    let (client, other) = (server.connect().await, server.connect().await);
    let receipt = client.leased_job().await;
    client.enqueue(1).await;
    client.run(&format!("BEGIN; SELECT fail('{receipt}', 'e'); DELETE FROM jobs WHERE id = 2; INSERT INTO jobs (type) VALUES ('t')")).await;
    client.run("UPDATE jobs SET priority = 4 WHERE status = 'ready'").await;
    let read = "SELECT id, status, priority FROM jobs; SELECT error FROM job_errors";
    assert_eq!(client.run(read).await, "1|retrying|0\n3|ready|4\ne");
    assert_eq!(other.run(read).await, "1|in_flight|0\n2|ready|0");
    client.run("COMMIT").await;
    assert_eq!(other.run(read).await, "1|retrying|0\n3|ready|4\ne");
}

#[tokio::test]
async fn a_failed_block_runs_nothing_until_it_is_rolled_back() {
    let server = Server::start();
    let mut raw = server.raw().await;
    let insert = |kind: &str| format!("INSERT INTO jobs (type) VALUES ('{kind}')");
    raw.query(&format!("BEGIN; {}; SAVEPOINT s; {}", insert("kept"), insert("undone")))
        .replies()
        .await;
    assert_eq!(raw.query("SELECT nope").replies().await, "E:42703 Z:E");
    assert_eq!(raw.query("SELECT 1").replies().await, "E:25P02 Z:E");
    assert_eq!(raw.query("ROLLBACK TO s").replies().await, "C:ROLLBACK Z:T");
    assert_eq!(
        raw.query("COMMIT; SELECT type FROM jobs").replies().await,
        "C:COMMIT T D:kept C:SELECT 1 Z:I"
    );
    raw.query(&format!("BEGIN; {}; SELECT nope", insert("lost"))).replies().await;
    assert_eq!(
        raw.query("COMMIT; SELECT type FROM jobs").replies().await,
        "C:ROLLBACK T D:kept C:SELECT 1 Z:I"
    );
}

#[tokio::test]
async fn of_two_workers_that_chain_one_job_only_the_first_commits() {
    let server = Server::start();
    let (first, second) = (server.connect().await, server.connect().await);
    let chain = format!(
        "BEGIN; SELECT ack('{}'); INSERT INTO jobs (type) VALUES ('next')",
        first.leased_job().await
    );
    assert_eq!([first.run(&chain).await, second.run(&chain).await], ["t", "t"]);
    first.run("COMMIT").await;
    assert_eq!(second.sqlstate("COMMIT").await, "40001");
    assert_eq!(second.run(&chain).await, "f");
    assert_eq!(second.sqlstate("COMMIT").await, "40001");
    assert_eq!(first.run("SELECT type, status FROM jobs").await, "t|completed\nnext|ready");
}

#[tokio::test]
async fn a_row_that_another_session_changed_first_fails_the_commit() {
    let server = Server::start();
    let (client, other) = (server.connect().await, server.connect().await);
    client.enqueue(1).await;
    client.run("BEGIN; UPDATE jobs SET priority = 1").await;
    other.run("UPDATE jobs SET priority = 2").await;
    assert_eq!(client.sqlstate("COMMIT").await, "40001");
    assert_eq!(client.run("SELECT priority FROM jobs").await, "2");
}

#[tokio::test]
async fn a_take_that_is_rolled_back_or_abandoned_is_a_loss() {
    let server = Server::start();
    let (client, worker) = (server.connect().await, server.connect().await);
    client.enqueue(3).await;
    worker.run("BEGIN; SELECT id FROM jobs WHERE id = 1 FOR TAKE; ROLLBACK").await;
    worker.run("BEGIN; SELECT id FROM jobs WHERE id = 2 FOR TAKE; COMMIT").await;
    worker.run("BEGIN; SELECT id FROM jobs WHERE id = 3 FOR TAKE").await;
    assert_eq!(client.run("SELECT status FROM jobs WHERE id = 3").await, "in_flight");
    drop(worker);
    client.eventually("SELECT status, losses FROM jobs", "ready|1\nin_flight|0\nready|1").await;
}

#[tokio::test]
async fn a_touch_acts_at_once_and_is_not_rolled_back() {
    let server = Server::start();
    let client = server.connect().await;
    client
        .run(&format!("BEGIN; SELECT touch('{}', '5'); ROLLBACK", client.leased_job().await))
        .await;
    assert_eq!(client.run("SELECT status, checkpoint FROM jobs").await, "in_flight|5");
}

#[tokio::test]
async fn repeatable_read_keeps_its_first_view() {
    let server = Server::start();
    let (reader, writer) = (server.connect().await, server.connect().await);
    writer.enqueue(1).await;
    let read = "SELECT id, status FROM jobs; SELECT status FROM jobs WHERE id = 1";
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY").await;
    assert_eq!(reader.run(read).await, "1|ready\nready");
    writer.leased_job().await;
    assert_eq!(reader.run(read).await, "1|ready\nready");
    assert_eq!(reader.sqlstate("DELETE FROM jobs").await, "25006");
}

#[tokio::test]
async fn a_transaction_does_not_conflict_with_its_own_take_or_touch() {
    let server = Server::start();
    let client = server.connect().await;
    for isolation in ["READ COMMITTED", "REPEATABLE READ"] {
        client.run("DELETE FROM jobs").await;
        client.enqueue(1).await;
        client
            .run(&format!("BEGIN ISOLATION LEVEL {isolation}; UPDATE jobs SET priority = 1"))
            .await;
        let receipt = client.run("SELECT receipt FROM jobs FOR TAKE").await;
        client
            .run(&format!("SELECT touch('{receipt}', '5'); UPDATE jobs SET max_attempts = 2"))
            .await;
        let read = "SELECT status, priority, max_attempts, checkpoint FROM jobs";
        assert_eq!(
            client.run(&format!("{read}; COMMIT; {read}")).await,
            "in_flight|1|2|5\nin_flight|1|2|5"
        );
    }
}

#[tokio::test]
async fn falling_due_is_no_conflict() {
    let server = Server::start();
    let (client, other) = (server.connect().await, server.connect().await);
    client.run("INSERT INTO jobs (type, run_at) VALUES ('t', now() + '200ms')").await;
    client.run("BEGIN; UPDATE jobs SET priority = 1").await;
    other.eventually("SELECT status FROM jobs", "ready").await;
    assert_eq!(client.run("COMMIT; SELECT priority FROM jobs").await, "1");
}

#[tokio::test]
async fn reading_an_edited_job_that_was_deleted_since_is_a_conflict_and_no_fault() {
    let server = Server::start();
    let (client, other) = (server.connect().await, server.connect().await);
    client
        .run(&format!("INSERT INTO jobs (type, payload) VALUES ('t', '{}')", "1".repeat(2000)))
        .await;
    client.run("BEGIN; UPDATE jobs SET priority = 1").await;
    other.run("DELETE FROM jobs").await;
    assert_eq!(client.sqlstate("SELECT payload FROM jobs").await, "40001");
}

#[tokio::test]
async fn rolling_back_a_take_closes_its_portal() {
    let server = Server::start();
    let (client, mut raw) = (server.connect().await, server.raw().await);
    client.enqueue(2).await;
    raw.query("BEGIN; SAVEPOINT s").replies().await;
    raw.parse("SELECT id FROM jobs LIMIT 2 FOR TAKE").bind(&[]).execute(1).sync().replies().await;
    raw.query("ROLLBACK TO s").replies().await;
    assert_eq!(raw.execute(0).sync().replies().await, "E:34000 Z:E");
    assert_eq!(client.run("SELECT status, losses FROM jobs").await, "ready|1\nready|0");
}

#[test]
fn a_misplaced_begin_or_commit_warns_in_postgresqls_words() {
    let printed = Server::start().psql(&[], "COMMIT; BEGIN; BEGIN;");
    assert!(printed.contains("WARNING:  there is no transaction in progress"), "{printed}");
    assert!(printed.contains("WARNING:  there is already a transaction in progress"), "{printed}");
}
