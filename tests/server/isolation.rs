//! The same random work in two databases at once. Each must see what it would have seen alone, but
//! for ids. `SEEDS` sets how many runs there are.

use crate::support::{Client, Server, lines, soon};
use bytes::Bytes;
use fastrand::Rng;
use futures::{SinkExt, TryStreamExt};
use itertools::Itertools;
use regex::{Captures, Regex};

const STEPS: usize = 250;

/// `#` is one of three names, `ID` a job's id and `RECEIPT` a receipt, both from earlier replies.
const STATEMENTS: &[&str] = &[
    "INSERT INTO jobs (queue, type, strand) VALUES ('q#', 't#', 's#'), ('q#', 't#', NULL) RETURNING id",
    "INSERT INTO jobs (queue, type) VALUES ('pushed', 't#') RETURNING id",
    "INSERT INTO jobs (type, unique_key) VALUES ('t', 'k#') RETURNING id",
    "INSERT INTO jobs (type, unique_key) VALUES ('t', 'k#') ON CONFLICT (unique_key) DO UPDATE SET payload = '#' RETURNING id",
    "INSERT INTO jobs (type, payload) VALUES ('long', to_jsonb(repeat('#', 2000))); SELECT lastval()",
    "INSERT INTO jobs (type, flow, step) VALUES ('t', 'f#', 'a#') RETURNING id",
    "INSERT INTO jobs (type, flow, step, after) VALUES ('t', 'f#', 'b#', '{a#,@go}') RETURNING id",
    "INSERT INTO jobs (type, expires_at) VALUES ('t', now() - interval '1s')",
    "BEGIN; INSERT INTO jobs (type, unique_key) VALUES ('undone', 'k#'); SELECT count(*) FROM jobs; ROLLBACK",
    "COPY jobs (queue, type, unique_key) FROM STDIN",
    "COPY (SELECT id, queue, status, length(payload::text) FROM jobs ORDER BY id) TO STDOUT",
    "SELECT signal('f#', 'go', '#')",
    "SELECT id, receipt FROM jobs WHERE queue <> 'pushed' LIMIT 2 FOR TAKE LEASE '1h'",
    "SELECT id, receipt FROM jobs WHERE queue = 'q#' FOR TAKE HOLD",
    "SELECT id, receipt FROM jobs WHERE id = ID FOR TAKE LEASE '1h'",
    "SELECT ack('RECEIPT', '#')",
    "SELECT fail('RECEIPT', 'e#', NULL, '2100-01-01Z')",
    "SELECT bury('RECEIPT', 'e#')",
    "SELECT release('RECEIPT')",
    "SELECT touch('RECEIPT', '#')",
    "SELECT yield('RECEIPT', '#')",
    "SELECT ack_all('{RECEIPT}')",
    "SELECT release_all()",
    "NOTIFY ack, 'RECEIPT'",
    "SELECT status, result FROM jobs WHERE id = ID FOR RESULT",
    "SELECT id, status, blocked_by FROM jobs WHERE id = ID",
    "UPDATE jobs SET status = 'ready' WHERE id = ID",
    "UPDATE jobs SET status = 'cancelled' WHERE type = 't#' AND status = 'in_flight'",
    "UPDATE jobs SET priority = # WHERE strand = 's#' AND finished_at IS NULL",
    "DELETE FROM jobs WHERE id = ID",
    "DELETE FROM jobs WHERE flow = 'f#'",
    "UPDATE queues SET paused = NOT paused WHERE name = 'q#'",
    "UPDATE queues SET rate_limit = 3, rate_period = '1 day' WHERE name = 'q#'",
    "UPDATE job_types SET max_in_flight = # + 1 WHERE name = 't#'",
    "INSERT INTO strand_rules (pattern, ordered, halt_on_dead) VALUES ('s#', true, true)",
    "DELETE FROM strand_rules WHERE pattern = 's#'",
    "INSERT INTO crons (name, schedule, type) VALUES ('c#', '0 0 29 2 *', 'tick')",
    "UPDATE crons SET next_run_at = now() WHERE name = 'c#'",
    "SELECT count(*), count(DISTINCT datname), count(DISTINCT datid) FROM pg_stat_activity",
];

/// Columns that differ between two runs even on servers of their own.
const UNSTEADY: &str = "data_type LIKE 'timestamp%' OR column_name IN ('pid', 'worker')";

/// One database's two sessions, and all that they have seen.
struct Run {
    client: Client,
    listener: Client,
    random: Rng,
    seen: String,
    id: Regex,
    receipt: Regex,
}

impl Run {
    async fn new(server: &Server, database: &str, seed: u64) -> Self {
        let (client, listener) =
            tokio::join!(server.connect_to(database), server.connect_to(database));
        listener.run("SET jobwire.prefetch = 3; LISTEN \"jobs:pushed\"; LISTEN revoked").await;
        let [id, receipt] =
            [r"\b1\d{5}\b", r"(\d+)-[0-9a-f]{8}-[0-9a-f]+"].map(|it| Regex::new(it).unwrap());
        Self { client, listener, random: Rng::with_seed(seed), seen: String::new(), id, receipt }
    }

    async fn work(mut self) -> Self {
        let readings = self.readings().await;
        for step in 1..=STEPS {
            let sql = self.draw();
            self.say(&sql).await;
            // A cron ticks just after the commit that makes it due.
            self.client
                .eventually("SELECT count(*) FROM crons WHERE next_run_at <= now()", "0")
                .await;
            self.listener.run("SELECT id FROM jobs WHERE id = 0").await;
            while let Ok(heard) = self.listener.notifications.try_recv() {
                let fields = heard.payload().split(',').filter(|field| !field.contains("_at\""));
                self.seen += &format!("{}: {}\n", heard.channel(), fields.format(","));
            }
            for reading in readings.iter().filter(|_| step % 50 == 0) {
                self.say(reading).await;
            }
        }
        self
    }

    /// A query of each relation. Two have a row for each minute, and so are summed.
    async fn readings(&self) -> Vec<String> {
        let sql = format!(
            "SELECT table_name, string_agg(quote_ident(column_name), ', ' ORDER BY ordinal_position)
             FROM information_schema.columns WHERE table_schema = 'public' AND NOT ({UNSTEADY}) GROUP BY 1 ORDER BY 1"
        );
        let reading = |line: &str| match line.split_once('|').unwrap() {
            ("job_history", _) => {
                "SELECT queue, type, sum(enqueued), sum(taken), sum(completed), sum(failed), \
                sum(dead), sum(cancelled) FROM job_history GROUP BY 1, 2 ORDER BY 1, 2"
                    .into()
            }
            ("audit_log", _) => {
                "SELECT user_name, command, relation, statement, sum(statements), sum(rows) \
                FROM audit_log GROUP BY 1, 2, 3, 4 ORDER BY min(at)"
                    .into()
            }
            (name, columns) => format!("SELECT {columns} FROM {name} ORDER BY {columns}"),
        };
        self.client.run(&sql).await.lines().map(reading).collect()
    }

    fn draw(&mut self) -> String {
        let template = self.random.choice(STATEMENTS).unwrap();
        let mut recent = |pattern: &Regex, count, none| {
            let all =
                pattern.find_iter(&self.seen).map(|found| found.as_str()).unique().collect_vec();
            self.random.choice(all.into_iter().rev().take(count)).unwrap_or(none)
        };
        let (id, receipt) = (recent(&self.id, 30, "0"), recent(&self.receipt, 4, "0-00000001-1"));
        let sql = template.replace("RECEIPT", receipt).replace(" ID", &format!(" {id}"));
        sql.chars().map(|c| if c == '#' { self.random.char('0'..='2') } else { c }).collect()
    }

    async fn say(&mut self, sql: &str) {
        let outcome = match soon(self.reply_to(sql)).await {
            Ok(rows) => rows,
            Err(error) => {
                let error = error.as_db_error().unwrap();
                self.client.run("ROLLBACK").await;
                format!("{} {error}", error.code().code())
            }
        };
        self.seen += &format!("> {sql}\n{outcome}\n");
        while let Ok(warning) = self.client.warnings.try_recv() {
            self.seen += &format!("{warning}\n");
        }
    }

    async fn reply_to(&self, sql: &str) -> Result<String, tokio_postgres::Error> {
        if sql.ends_with("STDIN") {
            let mut sink = std::pin::pin!(self.client.copy_in(sql).await?);
            sink.send(Bytes::from("q0\tcopied\t\\N\nq1\tcopied\tk0\n")).await?;
            return Ok(sink.finish().await?.to_string());
        }
        if sql.ends_with("STDOUT") {
            let rows: Vec<_> = self.client.copy_out(sql).await?.try_collect().await?;
            return Ok(String::from_utf8(rows.concat()).unwrap());
        }
        Ok(lines(&self.client.simple_query(sql).await?))
    }

    /// With each id as its place among this database's, and each receipt as its job's.
    fn transcript(&self) -> String {
        let text = self.receipt.replace_all(&self.seen, "receipt of $1");
        let ids = self.id.find_iter(&text).map(|id| id.as_str()).sorted().dedup().collect_vec();
        let place = |id: &Captures| format!("<{}>", ids.binary_search(&&id[0]).unwrap());
        self.id.replace_all(&text, place).into()
    }

    /// Nothing that the other has been told means anything here.
    async fn check_ignorance_of(&self, other: &Self) {
        let ids = self.id.find_iter(&other.seen).map(|id| id.as_str()).unique().join(",");
        let receipts = self.receipt.find_iter(&other.seen).map(|it| it.as_str()).unique().join(",");
        let pid = other.client.run("SELECT pg_backend_pid()").await;
        let one = ids.rsplit(',').next().unwrap();
        for (sql, expected) in [
            (format!("SELECT ack_all('{{{receipts}}}')"), "0"),
            (format!("SELECT id FROM jobs WHERE id IN ({ids}) LIMIT 999 FOR TAKE"), ""),
            (format!("DELETE FROM jobs WHERE id IN ({ids}) RETURNING id"), ""),
            (format!("SELECT job_id FROM job_errors WHERE job_id IN ({ids})"), ""),
            (format!("SELECT id FROM jobs WHERE id = {one} FOR RESULT WAIT '1h'"), ""),
            (format!("SELECT pg_cancel_backend({pid}), pg_terminate_backend({pid})"), "f|f"),
        ] {
            assert_eq!(self.client.run(&sql).await, expected, "{sql}");
        }
    }
}

/// Its jobs' ids have six digits, as nothing else in a transcript does.
async fn server_with(databases: &str) -> Server {
    let mut server = Server::start();
    server.connect().await.run(databases).await;
    server.crash_and_restart();
    server
}

#[tokio::test]
async fn each_database_sees_what_it_would_have_seen_alone() {
    for seed in 0..std::env::var("SEEDS").map_or(3, |count| count.parse().unwrap()) {
        let lone = server_with("CREATE DATABASE one").await;
        let shared = server_with("CREATE DATABASE one; CREATE DATABASE two").await;
        let work = async |server, database| Run::new(server, database, seed).await.work().await;
        // The default database has keys of another form, so it is a neighbour too.
        let (alone, one, two, default) = tokio::join!(
            work(&lone, "one"),
            work(&shared, "one"),
            work(&shared, "two"),
            work(&shared, "jobs")
        );
        let expected = alone.transcript();
        assert!(["23505", "receipt of", "jobs:pushed: "].iter().all(|it| expected.contains(it)));
        for found in [one.transcript(), two.transcript()] {
            for (number, pair) in found.lines().zip_longest(expected.lines()).enumerate() {
                let (found, expected) = pair.left_and_right();
                assert_eq!(found, expected, "line {number}, with seed {seed}");
            }
        }
        for (run, other) in [(&one, &two), (&two, &default), (&default, &one)] {
            run.check_ignorance_of(other).await;
        }
    }
}
