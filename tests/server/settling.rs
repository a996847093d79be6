use crate::support::Server;

#[tokio::test]
async fn each_function_settles_once_and_then_finds_its_receipt_stale() {
    let server = Server::start();
    let client = server.connect().await;
    let cases = [
        ("ack(R, '{\"ok\": 1}')", "completed|0|{\"ok\": 1}|NULL"),
        ("fail(R, 'oops', 'line 1')", "retrying|1|NULL|oops"),
        ("fail(R, retry_at => now() + interval '1 day')", "retrying|1|NULL|NULL"),
        ("bury(R, 'hopeless')", "dead|1|NULL|hopeless"),
        ("release(R, '1 hour')", "scheduled|0|NULL|NULL"),
    ];
    for (id, (call, expected)) in (1..).zip(cases) {
        let call =
            format!("SELECT {}", call.replace('R', &format!("'{}'", client.leased_job().await)));
        assert_eq!([client.run(&call).await, client.run(&call).await], ["t", "f"], "{call}");
        let read = format!("SELECT status, attempts, result, last_error FROM jobs WHERE id = {id}");
        assert_eq!(client.run(&read).await, expected);
    }
    let errors = client
        .run("SELECT job_id, attempt, error, backtrace, worker FROM job_errors WHERE job_id = 2")
        .await;
    assert_eq!(errors, "2|1|oops|line 1|pid 1");
}

#[tokio::test]
async fn a_list_counts_its_good_receipts_and_warns_once_of_the_rest() {
    let server = Server::start();
    let mut client = server.connect().await;
    let mut receipts = Vec::new();
    for _ in 0..4 {
        receipts.push(client.leased_job().await);
    }
    let acked = client
        .query_one("SELECT ack_all($1)", &[&vec![&receipts[0], &receipts[1], &receipts[1]]])
        .await
        .unwrap();
    assert_eq!(acked.get::<_, i64>(0), 2);
    client.execute("SELECT pg_notify('ack', $1)", &[&receipts.join(", ")]).await.unwrap();
    assert_eq!(
        client.warnings.try_recv().unwrap().message(),
        "2 of 4 receipts are stale, and changed nothing"
    );
    assert!(client.warnings.is_empty());
    assert_eq!(client.run("SELECT id FROM jobs WHERE status = 'completed'").await, "1\n2\n3\n4");
}

#[tokio::test]
async fn a_notification_carries_arguments_by_name() {
    let server = Server::start();
    let client = server.connect().await;
    let receipt = client.leased_job().await;
    client
        .run(&format!(
            r#"NOTIFY touch, '{{"receipt": "{receipt}", "checkpoint": {{"row": 1e400}}}}'"#
        ))
        .await;
    assert_eq!(
        client
            .sqlstate(&format!(r#"NOTIFY fail, '{{"receipt": "{receipt}", "eror": "x"}}'"#))
            .await,
        "22023"
    );
    client.run(&format!(r#"NOTIFY fail, '{{"receipt": "{receipt}", "error": "a\u0000b", "retry_at": "2100-01-01Z"}}'"#)).await;
    let row = client.run("SELECT checkpoint, last_error, run_at FROM jobs").await;
    assert_eq!(row, "{\"row\": 1e400}|a\u{FFFD}b|2100-01-01 00:00:00+00");
}

#[tokio::test]
async fn no_error_text_is_refused() {
    let server = Server::start();
    let (client, mut raw) = (server.connect().await, server.raw().await);
    let (receipt, text) =
        (client.leased_job().await, [&b"\0\xff!"[..], "é".repeat(100_000).as_bytes()].concat());
    let replies = raw
        .parse("SELECT fail($1, $2)")
        .bind(&[receipt.as_bytes(), &text])
        .execute(0)
        .sync()
        .replies()
        .await;
    assert_eq!(replies, "1 2 D:t C:SELECT 1 Z:I");
    assert!(
        client.run("SELECT last_error FROM jobs").await
            == format!("\u{FFFD}\u{FFFD}!{}", "é".repeat(32_764))
    );
}

#[tokio::test]
async fn a_bare_id_is_refused_with_a_statement_that_works() {
    let server = Server::start();
    let client = server.connect().await;
    let receipt = client.leased_job().await;
    assert_eq!(client.sqlstate(&format!("NOTIFY ack, '{receipt},1'")).await, "22P02");
    let refusal = client.refusal("SELECT ack(1)").await;
    let hint = refusal.hint().unwrap();
    assert_eq!(client.run(&hint[hint.find("SELECT").unwrap()..]).await, "t");
    assert_eq!(client.run("SELECT ack(receipt) FROM jobs WHERE id = 1").await, "NULL");
}

#[tokio::test]
async fn a_receipt_of_an_impossible_id_settles_nothing() {
    let server = Server::start();
    let client = server.connect().await;
    for _ in 0..20 {
        assert_eq!(client.run(&format!("SELECT ack('{}-6b2e951f-1')", u64::MAX)).await, "f");
    }
}
