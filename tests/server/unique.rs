//! Unique jobs.

use crate::support::{Client, Server};
use futures::future::join_all;

fn insert(key: &str) -> String {
    format!("INSERT INTO jobs (type, unique_key) VALUES ('t', '{key}')")
}

async fn is_free(client: &Client, key: &str) -> bool {
    !client
        .run(&format!("BEGIN; {} ON CONFLICT DO NOTHING RETURNING id; ROLLBACK", insert(key)))
        .await
        .is_empty()
}

#[tokio::test]
async fn a_key_is_held_for_as_long_as_unique_while_says_through_crashes() {
    let mut server = Server::start();
    let rules = ["queued", "active", "exists"];
    for (step, expected) in [
        (
            "INSERT INTO jobs (type, unique_key, unique_while) SELECT 't', rule, rule FROM unnest('{queued,active,exists}'::text[]) rule",
            [false; 3],
        ),
        ("SELECT id FROM jobs LIMIT 3 FOR TAKE", [true, false, false]),
        ("SELECT fail(receipt) FROM jobs", [false; 3]),
        ("UPDATE jobs SET status = 'dead'", [true, true, false]),
        ("DELETE FROM jobs", [true; 3]),
    ] {
        server.connect().await.run(step).await;
        for _ in 0..2 {
            let client = server.connect().await;
            for (rule, expected) in rules.into_iter().zip(expected) {
                assert_eq!(is_free(&client, rule).await, expected, "{rule} after {step}");
            }
            server.crash_and_restart();
        }
    }
}

#[tokio::test]
async fn a_duplicate_fails_its_whole_statement_by_any_route() {
    let server = Server::start();
    let client = server.connect().await;
    client.run("INSERT INTO jobs (queue, type, unique_key) VALUES ('default', 't', 'a'), ('default', 't', 'b'), ('other', 't', 'a')").await;
    for sql in [
        format!("{}, ('t', 'a')", insert("new")),
        format!("{}, ('t', 'new')", insert("new")),
        format!("{}; {}", insert("new"), insert("new")),
        "INSERT INTO jobs (type, unique_key) SELECT type, unique_key FROM jobs".into(),
        "UPDATE jobs SET unique_key = 'a' WHERE id = 2".into(),
        "UPDATE jobs SET queue = 'default' WHERE id = 3".into(),
        "UPDATE jobs SET unique_key = 'new'".into(),
    ] {
        assert_eq!(client.sqlstate(&sql).await, "23505", "{sql}");
    }
    let printed = server.psql(&[], "COPY jobs (type, unique_key) FROM STDIN;\nt\tnew\nt\tb\n\\.\n");
    assert!(
        printed.contains("Key (queue, unique_key)=(default, b)") && printed.contains("line 2"),
        "{printed}"
    );
    assert_eq!(client.run("SELECT unique_key FROM jobs").await, "a\nb\na");
    client.run(&format!("BEGIN; DELETE FROM jobs WHERE id = 1; {}; COMMIT", insert("a"))).await;
}

#[tokio::test]
async fn a_waiting_job_is_debounced_and_merged_into_until_it_is_taken() {
    let server = Server::start();
    let client = server.connect().await;
    let merge = |payload: &str, delay: &str| {
        format!(
            "INSERT INTO jobs (type, unique_key, unique_while, payload, run_at) VALUES ('t', 'k', 'queued', '{payload}', now() + '{delay}')
             ON CONFLICT (queue, unique_key) DO UPDATE SET run_at = excluded.run_at, payload = jobs.payload || excluded.payload
             WHERE excluded.payload <> '[0]' RETURNING id = 1, status, payload"
        )
    };
    assert_eq!(client.run(&merge("[1]", "1h")).await, "t|scheduled|[1]");
    assert_eq!(client.run(&merge("[0]", "0")).await, "");
    assert_eq!(client.run(&merge("[2]", "0")).await, "t|ready|[1, 2]");
    let receipt = client.run("SELECT receipt FROM jobs FOR TAKE").await;
    assert_eq!(client.run(&merge("[3]", "0")).await, "f|ready|[3]");
    // A release leaves two holders, and the lower id gets the merge.
    client.run(&format!("SELECT release('{receipt}')")).await;
    assert_eq!(client.run(&merge("[4]", "0")).await, "t|ready|[1, 2, 4]");
}

#[tokio::test]
async fn a_rival_waits_for_the_transaction_that_wrote_the_key() {
    let server = Server::start();
    let (rival, watcher) = (server.connect().await, server.connect().await);
    for (key, end, expected) in [
        ("a", "COMMIT", "23505"),
        ("b", "ROLLBACK", "b"),
        ("c", "ROLLBACK TO s", "c"),
        ("d", "", "d"),
    ] {
        let owner = server.connect().await;
        owner.run(&format!("BEGIN; SAVEPOINT s; {}", insert(key))).await;
        let sql = format!("{} RETURNING unique_key", insert(key));
        let outcome = rival.start(&sql, &watcher).await;
        owner.run(end).await;
        let _open = (!end.is_empty()).then_some(owner);
        assert_eq!(outcome.await, expected, "{end}");
    }
    watcher.run(&format!("BEGIN; {}", insert("e"))).await;
    assert_eq!(
        rival.sqlstate(&format!("SET statement_timeout = 50; {}", insert("e"))).await,
        "57014"
    );
}

#[tokio::test]
async fn a_cycle_of_waits_fails_one_transaction_and_frees_the_other() {
    let server = Server::start();
    let clients = [server.connect().await, server.connect().await];
    for (client, key) in clients.iter().zip(["a", "b"]) {
        client.run(&format!("BEGIN; {}", insert(key))).await;
    }
    let cross = clients.iter().zip(["b", "a"]).map(async |(client, key)| {
        let outcome = client.simple_query(&insert(key)).await;
        outcome.map_or_else(|error| error.code().unwrap().code().to_owned(), |_| "ok".into())
    });
    let mut outcomes = crate::support::soon(join_all(cross)).await;
    outcomes.sort();
    assert_eq!(outcomes, ["40P01", "ok"]);
}

#[tokio::test]
async fn racing_merges_lose_nothing_while_a_worker_takes_the_jobs() {
    let server = Server::start();
    let worker = server.connect().await;
    worker.run("SET jobwire.prefetch = 20; LISTEN jobs").await;
    let producers = (0..6).map(async |producer| {
        let client = server.connect().await;
        for n in 0..40 {
            client.run(&format!(
                "INSERT INTO jobs (type, unique_key, unique_while, payload) VALUES ('t', '{}', 'queued', '[{}]')
                 ON CONFLICT (unique_key) DO UPDATE SET payload = jobs.payload || excluded.payload",
                n % 3,
                producer * 40 + n
            )).await;
        }
    });
    join_all(producers).await;
    let items =
        "SELECT count(*), count(DISTINCT item) FROM jobs, jsonb_array_elements(payload) item";
    assert_eq!(worker.run(items).await, "240|240");
    assert_eq!(
        worker
            .run("SELECT count(*) = count(DISTINCT unique_key) FROM jobs WHERE status = 'ready'")
            .await,
        "t"
    );
}

#[tokio::test]
async fn a_transaction_sees_what_rivals_do_to_the_key_of_a_job_that_it_has_touched() {
    let server = Server::start();
    let (client, rival) = (server.connect().await, server.connect().await);
    let receipt = client.leased_job().await;
    client.run(&format!("BEGIN; SELECT release('{receipt}')")).await;
    rival.run("UPDATE jobs SET unique_key = 'k'").await;
    assert_eq!(client.sqlstate(&insert("k")).await, "23505");
    rival.run(&format!("SELECT release('{receipt}')")).await;

    client.run("ROLLBACK").await;
    let receipt = client
        .run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT receipt FROM jobs FOR TAKE")
        .await;
    rival.run(&format!("SELECT ack('{receipt}')")).await;
    client.run(&format!("{}; COMMIT", insert("k"))).await;
}

#[tokio::test]
async fn a_late_ack_spares_a_job_that_was_edited_or_asked_for_again() {
    let server = Server::start();
    let client = server.connect().await;
    let request = "INSERT INTO jobs (type, unique_key, unique_while) VALUES ('t', 'k', 'queued')";
    let edit = "UPDATE jobs SET payload = '2'";
    let merge = format!("{request} ON CONFLICT (unique_key) DO UPDATE SET payload = '2'");
    let skip = format!("{request} ON CONFLICT DO NOTHING");
    let read = "SELECT count(*) FROM jobs";
    for (in_flight, afterwards, expected) in [
        (read, read, "t\ncompleted"),
        (edit, read, "f\nready"),
        (read, edit, "f\nready"),
        (read, &merge, "f\nready"),
        (read, &skip, "f\nready"),
    ] {
        client.run(&format!("DELETE FROM jobs; {request}")).await;
        let worker = server.connect().await;
        let receipt = worker.run("SELECT receipt FROM jobs FOR TAKE HOLD").await;
        client.run(in_flight).await;
        drop(worker);
        client.eventually("SELECT status FROM jobs", "ready").await;
        client.run(afterwards).await;
        let outcome =
            client.run(&format!("SELECT ack('{receipt}'); SELECT status FROM jobs")).await;
        assert_eq!(outcome, expected, "{in_flight}, {afterwards}");
    }
}

#[tokio::test]
async fn a_revival_is_refused_for_a_held_key_and_its_hint_revives_the_rest() {
    let server = Server::start();
    let client = server.connect().await;
    for key in ["held", "twice", "twice", "free"] {
        client.run(&insert(key)).await;
        client.run("UPDATE jobs SET status = 'dead' WHERE status = 'ready'").await;
    }
    client.run(&insert("held")).await;
    let revive = "UPDATE jobs SET status = 'ready' WHERE status = 'dead'";
    for key in ["held", "twice"] {
        assert_eq!(client.sqlstate(&format!("{revive} AND unique_key = '{key}'")).await, "23505");
    }
    let refusal = client.refusal(revive).await;
    let (_, condition) = refusal.hint().unwrap().split_once("add: ").unwrap();
    client.run(&format!("{revive} {condition}")).await;
    let ready = "SELECT unique_key FROM jobs WHERE status = 'ready' ORDER BY id";
    assert_eq!(client.run(ready).await, "twice\nfree\nheld");
}

#[tokio::test]
async fn a_repeatable_transaction_cannot_skip_or_merge_into_a_job_that_it_does_not_see() {
    let server = Server::start();
    let (client, rival) = (server.connect().await, server.connect().await);
    for action in ["DO NOTHING", "(unique_key) DO UPDATE SET priority = 1"] {
        let upsert = |key| format!("{} ON CONFLICT {action}", insert(key));
        rival.run(&format!("DELETE FROM jobs; {}", insert("old"))).await;
        client.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM jobs").await;
        rival.run(&insert("new")).await;
        for key in ["old", "old", "own", "own"] {
            client.run(&upsert(key)).await;
        }
        assert_eq!(client.sqlstate(&upsert("new")).await, "40001");
        client.run("ROLLBACK").await;
    }
}

#[tokio::test]
async fn asking_for_a_lost_job_is_no_conflict_and_is_safe_during_a_start() {
    let mut server = Server::start();
    let lose = async |server: &Server| {
        let (client, worker) = (server.connect().await, server.connect().await);
        client.run(&format!("DELETE FROM jobs; {}", insert("k"))).await;
        worker.run("SELECT id FROM jobs FOR TAKE HOLD").await;
        drop(worker);
        client.eventually("SELECT status FROM jobs", "ready").await;
        client
    };
    let merge = format!("{} ON CONFLICT (unique_key) DO UPDATE SET priority = 1", insert("k"));
    for sql in [
        format!("BEGIN ISOLATION LEVEL REPEATABLE READ; {merge}; {merge}; COMMIT"),
        format!("UPDATE jobs SET priority = 2; {merge}"),
        format!("DELETE FROM jobs; {merge}"),
    ] {
        lose(&server).await.run(&sql).await;
    }
    // The restore comes to the lost job only after the many that are ahead of it.
    let client = server.connect().await;
    let backlog =
        "INSERT INTO jobs (type, run_at) SELECT 't', 'infinity' FROM generate_series(1, 50000)";
    client.run(&format!("DELETE FROM jobs; {backlog}; {}", insert("k"))).await;
    client.run("SELECT id FROM jobs FOR TAKE HOLD").await;
    client.run("DISCARD ALL").await;
    server.crash_and_restart();
    assert_eq!(server.connect().await.sqlstate(&insert("k")).await, "23505");
}

#[tokio::test]
async fn what_is_merged_into_a_running_job_is_run_before_it_completes() {
    let server = Server::start();
    let client = server.connect().await;
    let merge = |item| {
        format!(
            "INSERT INTO jobs (type, unique_key, payload) VALUES ('t', 'k', '[{item}]') \
             ON CONFLICT (unique_key) DO UPDATE SET payload = jobs.payload || excluded.payload"
        )
    };
    client.run(&merge(1)).await;
    let receipt = client.run("SELECT receipt FROM jobs FOR TAKE").await;
    client.run(&merge(2)).await;
    assert_eq!(client.run(&format!("SELECT ack('{receipt}')")).await, "t");
    assert_eq!(
        client.run("SELECT payload, attempts, ack(receipt) FROM jobs FOR TAKE").await,
        "[1, 2]|0|t"
    );
    assert_eq!(client.run("SELECT status FROM jobs").await, "completed");
}
