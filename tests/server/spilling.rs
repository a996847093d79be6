//! Queries that outgrow `--query-memory` give the rows that PostgreSQL gives.

use crate::support::{Client, Postgres, Server};
use itertools::Itertools;

/// An operator may hold half of this, and each query below holds more.
const SMALL_MEMORY: [&str; 2] = ["--query-memory", "8MiB"];

/// `k` is nearly unique, `few` has three values and NULL, and `word` is NULL in every 11th row.
const ROWS: &str = "(SELECT n, n * 7919 % 100003 AS k, nullif(n % 4, 3) AS few, \
    CASE WHEN n % 11 > 0 THEN md5((n % 90000)::text) END AS word \
    FROM generate_series(1, 120000) n)";

/// Runs each query on PostgreSQL, and on jobwire with little memory. Then it takes the folder for
/// spilling away, to show that each does spill. `$rows` stands for [`ROWS`].
async fn spill_and_agree(queries: &[&str]) {
    let (postgres, small) = (Postgres::start_with(&[]), Server::start_with(&SMALL_MEMORY));
    let (theirs, spilling) = (postgres.connect().await, small.connect().await);
    let queries: Vec<_> = queries.iter().map(|sql| sql.replace("$rows", ROWS)).collect();
    for sql in &queries {
        let expected = theirs.run(sql).await;
        assert!(!expected.is_empty(), "{sql}");
        expect_rows(&spilling, sql, &expected).await;
    }
    let folder = small.data_dir().join("spill");
    std::fs::remove_dir(&folder).expect("nothing was spilled, or a file was left");
    std::fs::write(&folder, "").unwrap();
    for sql in &queries {
        let refusal = spilling.refusal(sql).await;
        assert!(refusal.detail().unwrap().contains("could not spill"), "{sql}: {refusal:?}");
    }
}

async fn expect_rows(client: &Client, sql: &str, expected: &str) {
    let actual = client.run(sql).await;
    for (number, (actual, expected)) in actual.lines().zip(expected.lines()).enumerate() {
        assert_eq!(actual, expected, "row {number} of {sql}");
    }
    assert_eq!(actual.lines().count(), expected.lines().count(), "{sql}");
}

/// Sums that any wrong, missing or repeated row would change, and that need no memory.
fn digest(columns: &str, from: &str) -> String {
    format!(
        "SELECT count(*), sum(ascii(d) * 65536 + ascii(substr(d, 2)) * 256 + ascii(substr(d, 3))) \
         FROM (SELECT md5(format('%s|%s|%s|%s', {columns})) AS d FROM {from}) digests"
    )
}

#[tokio::test]
async fn sorts() {
    spill_and_agree(&[
        "SELECT n, word FROM $rows r ORDER BY word DESC NULLS LAST, n",
        "SELECT n FROM $rows r ORDER BY few NULLS FIRST, word, -n LIMIT 5 OFFSET 110000",
        "SELECT DISTINCT ON (word) word, n FROM $rows r ORDER BY word, n DESC",
    ])
    .await;
}

#[tokio::test]
async fn groupings() {
    let many = "(SELECT word, count(*) c, sum(n) s, max(k) m FROM $rows r GROUP BY word) g";
    let sets = "(SELECT k % 18000 k, few, grouping(k % 18000, few) level, avg(n) a \
                FROM $rows r GROUP BY CUBE (k % 18000, few)) g";
    let kept = "(SELECT k % 3000 k, string_agg(n::text, ',' ORDER BY n DESC) s, \
                array_agg(DISTINCT few) a, var_samp(n) v FROM $rows r GROUP BY 1) g";
    spill_and_agree(&[
        &digest("word, c, s, m", many),
        &digest("k, few, level, a", sets),
        &digest("k, s, a, v", kept),
        "SELECT count(*) FROM (SELECT k FROM $rows r EXCEPT SELECT n * 2 FROM $rows r) e",
    ])
    .await;
}

#[tokio::test]
async fn distinct_counts() {
    spill_and_agree(&[
        "SELECT count(DISTINCT word), count(*) FROM $rows r",
        "SELECT few, count(DISTINCT k), sum(DISTINCT k % 9000) FILTER (WHERE n > 9), \
         count(DISTINCT (few, n % 7)) FROM $rows r GROUP BY few ORDER BY few",
    ])
    .await;
}

#[tokio::test]
async fn percentiles() {
    spill_and_agree(&[
        "SELECT percentile_cont(ARRAY[0.99, 0, NULL, 0.5, 1]) WITHIN GROUP (ORDER BY k) FROM $rows r",
        "SELECT few, percentile_disc(0.1) WITHIN GROUP (ORDER BY word DESC), \
         mode() WITHIN GROUP (ORDER BY k % 977), stddev_pop(k) FROM $rows r GROUP BY 1 ORDER BY 1",
    ])
    .await;
}

#[tokio::test]
async fn joins() {
    let join = |kind: &str, on: &str| {
        digest("a.n, b.n, a.word, b.word", &format!("$rows a {kind} JOIN $rows b ON {on}"))
    };
    // All of the held side's rows have one key, and so cannot be split by it.
    let skewed = "generate_series(0, 2) a FULL JOIN $rows b ON a = b.n * 0 AND b.k % 5 > 0";
    spill_and_agree(&[
        &join("INNER", "a.k = b.n"),
        &join("LEFT", "a.word = b.word AND a.n < b.n"),
        &join("RIGHT", "a.k = b.k + 9000 AND a.few = b.few"),
        &join("FULL", "a.word = b.word AND a.few <> b.few + 1 AND a.n % 3 > 0"),
        &digest("a, n, k, word", skewed),
    ])
    .await;
}

#[tokio::test]
async fn windows() {
    let window = |call: &str| digest("n, w, 0, 0", &format!("(SELECT n, {call} w FROM $rows r) w"));
    spill_and_agree(&[
        &window("rank() OVER (PARTITION BY few ORDER BY word)"),
        &window("cume_dist() OVER (ORDER BY k % 100)"),
        &window("lead(word, 80000, 'none') OVER (ORDER BY n)"),
        &window("sum(n) OVER (ORDER BY n ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)"),
        &window("max(n) OVER (ORDER BY k RANGE BETWEEN 3 PRECEDING AND 1 FOLLOWING)"),
        &window("last_value(n) OVER (ORDER BY n ROWS BETWEEN 9 FOLLOWING AND UNBOUNDED FOLLOWING)"),
    ])
    .await;
}

#[tokio::test]
async fn every_window_function_agrees_over_every_frame() {
    let (postgres, server) = (Postgres::start_with(&[]), Server::start());
    let (theirs, ours) = (postgres.connect().await, server.connect().await);
    let rows = "(SELECT n, n % 3 + n / 29 * 9 AS part, nullif(n * n % 11, 4) AS k, \
                nullif(n % 7, 0) AS v FROM generate_series(1, 30) n) r";
    let by_row = "row_number() rank() dense_rank() percent_rank() cume_dist() ntile(4) ntile(NULL) \
                 lag(v) lag(v,-2,n) lead(v,3) lead(v,NULL) first_value(v) last_value(v) \
                 nth_value(v,3) count(v) min(v) avg(v) array_agg(n)";
    // PostgreSQL leaves the order of peers open, and these do not depend on it.
    let by_peers = "rank() dense_rank() percent_rank() cume_dist() first_value(k) last_value(k) \
                    nth_value(k,3) count(v) min(v) sum(n)";
    let bounds = ["3 PRECEDING", "1 PRECEDING", "CURRENT ROW", "1 FOLLOWING", "4 FOLLOWING"];
    let starts = bounds.iter().chain(&["UNBOUNDED PRECEDING"]);
    let ends = bounds.iter().chain(&["UNBOUNDED FOLLOWING"]);
    let orders = ["n ROWS", "k RANGE", "k DESC RANGE", "k NULLS FIRST RANGE", "k GROUPS"];
    for (order, start, end) in itertools::iproduct!(orders, starts, ends) {
        let (order, units) = order.rsplit_once(' ').unwrap();
        let calls = if order == "n" { by_row } else { by_peers }.replace(' ', " OVER w, ");
        let sql = format!(
            "SELECT n, {calls} OVER w FROM {rows} \
             WINDOW w AS (PARTITION BY part ORDER BY {order} {units} BETWEEN {start} AND {end}) ORDER BY n"
        );
        match theirs.simple_query(&sql).await {
            Ok(expected) => expect_rows(&ours, &sql, &crate::support::lines(&expected)).await,
            Err(error) => assert_eq!(ours.sqlstate(&sql).await, error.code().unwrap().code()),
        }
    }
}

#[tokio::test]
async fn spilling_has_a_limit_and_gives_its_room_back() {
    let server = Server::start_with(&SMALL_MEMORY);
    let client = server.connect().await;
    let sorted = |count: u64| {
        format!(
            "SELECT count(*) FROM (SELECT n FROM generate_series(1, {count}) n ORDER BY md5(n::text) OFFSET 1) s"
        )
    };
    for _ in 0..2 {
        assert_eq!(client.sqlstate(&sorted(1_000_000_000_000)).await, "53400");
        assert_eq!(client.run(&sorted(200_000)).await, "199999");
    }
}

#[tokio::test]
async fn a_row_that_names_a_large_value_many_times_is_refused_before_it_is_copied() {
    let server = Server::start_with(&SMALL_MEMORY);
    let client = server.connect().await;
    let from = "FROM (SELECT repeat('x', 2000000 + n) s, n FROM generate_series(1, 2) n) r";
    let many = |item: &str, count| (0..count).map(|n| item.replace('#', &n.to_string())).join(", ");
    for (sql, sqlstate) in [
        (format!("SELECT n {from} ORDER BY {}", many("coalesce(s, '#')", 1600)), "54000"),
        (format!("SELECT {} {from}", many("count(DISTINCT coalesce(s, '#'))", 1600)), "54000"),
        (format!("SELECT 1 {from} GROUP BY s, CUBE ({})", many("n + #", 12)), "53400"),
    ] {
        assert_eq!(client.sqlstate(&sql).await, sqlstate, "{}", &sql[..120]);
    }
    assert!(server.memory_bytes("VmHWM") < 1 << 30);
}
