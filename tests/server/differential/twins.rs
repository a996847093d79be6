//! A jobwire with jobs in every status, and a PostgreSQL with a copy of its rows.

use super::answer::Format;
use super::session::Session;
use crate::support::{Client, Postgres, Server};
use itertools::Itertools;

/// Each line commits by itself, so that times differ. Whatever falls due does so in decades.
const HISTORY: &str = r#"
SET application_name = 'mailer'
INSERT INTO jobs (queue, type, payload, priority) VALUES ('a', 'email', '{"k": "x", "n": 1, "o": {"p": [1, 2]}}', 0)
INSERT INTO jobs (queue, type, payload, priority) VALUES ('a', 'email', '{"k": "y", "n": 2}', 5), ('b', 'report', '{}', 0)
INSERT INTO jobs (queue, type, payload, priority, strand) VALUES ('b', 'sync', '{"k": "x", "n": 4}', 1, 's1'), ('b', 'email', '{"k": null}', 1, NULL)
INSERT INTO jobs (queue, type, payload, priority, strand, timeout) VALUES ('a', 'sync', '{"n": -3, "tags": ["red", "blue"]}', -2, 's1', '30 days'), ('c', 'report', '{"k": "é"}', 9, 's2', '1 day 02:00:00')
INSERT INTO jobs (queue, type, priority, run_at) VALUES ('a', 'report', 5, '2090-01-01 12:00Z'), ('default', 'cleanup', 0, '2090-01-02 06:30Z'), ('c', 'sync', 2, '2020-02-29 23:59:59.5Z')
INSERT INTO jobs (queue, type, payload, max_attempts, backoff_exponent) VALUES ('b', 'sync', '{"k": "z", "n": 10}', 2, 1.5), ('a', 'Report', '{"ok": true}', 3, 2)
INSERT INTO jobs (queue, type, priority, strand) VALUES ('c', 'email', 3, 's2'), ('b', 'report', -2, 's3')
SELECT id FROM jobs WHERE id IN (2, 4, 5, 6, 7, 11, 12, 13) LIMIT 8 FOR TAKE LEASE '30 days'
SELECT ack(receipt, '{"sent": true}') FROM jobs WHERE id = 2
SELECT fail(receipt, 'timeout after 30 s', 'at sync.rs:7', '2091-01-01Z') FROM jobs WHERE id = 4
SELECT bury(receipt, 'no such address') FROM jobs WHERE id = 5
SELECT touch(receipt, '{"page": 3}') FROM jobs WHERE id = 6
SELECT ack(receipt) FROM jobs WHERE id = 7
SELECT fail(receipt, 'timeout after 5 s', NULL, '2021-01-01Z') FROM jobs WHERE id = 11
SELECT id FROM jobs WHERE id = 11 FOR TAKE WAIT '1min'
SELECT fail(receipt, 'connection refused') FROM jobs WHERE id = 11
SELECT fail(receipt, NULL, NULL, '2092-06-01Z') FROM jobs WHERE id = 12
SELECT ack(receipt, '[1, 2]') FROM jobs WHERE id = 13
UPDATE jobs SET status = 'cancelled' WHERE id = 14
LISTEN "jobs:idle"
"#;

const STATUSES: &str = "ready completed ready retrying dead in_flight completed \
                        scheduled scheduled ready dead retrying completed cancelled";

/// New jobs in PostgreSQL need what jobwire assigns. A trigger, unlike defaults, leaves the
/// columns in the catalog as they are.
const ASSIGNMENTS: &str = "
    CREATE SCHEMA fixture;
    CREATE SEQUENCE fixture.ids START 1000;
    CREATE FUNCTION fixture.assign() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        NEW.id = nextval('fixture.ids');
        NEW.status = CASE WHEN NEW.run_at > now() THEN 'scheduled' ELSE 'ready' END;
        NEW.created_at = now();
        RETURN NEW;
    END $$;
    CREATE TRIGGER assign BEFORE INSERT ON jobs FOR EACH ROW EXECUTE FUNCTION fixture.assign()";

pub struct Twins {
    pub jobwire: Server,
    postgres: Postgres,
    /// It is the row in `workers` for as long as it is connected.
    _worker: Client,
}

fn literal(value: &Option<Vec<u8>>) -> String {
    match value {
        Some(text) => format!("'{}'", String::from_utf8_lossy(text).replace('\'', "''")),
        None => "NULL".into(),
    }
}

impl Twins {
    pub async fn start() -> Self {
        let (jobwire, postgres) = (Server::start(), Postgres::start_with(&[]));
        let (worker, loader) = (jobwire.connect().await, postgres.connect().await);
        for sql in HISTORY.trim().lines() {
            worker.run(sql).await;
        }
        assert_eq!(worker.run("SELECT status FROM jobs").await.replace('\n', " "), STATUSES);
        loader.run(include_str!("../../../sql/schema.sql")).await;
        let mut reader = Session::open(jobwire.port);
        for table in ["jobs", "job_errors", "queue_stats", "workers", "job_history"] {
            let answer = reader.ask(&format!("SELECT * FROM {table}"), &[], Format::Text).unwrap();
            assert!(!answer.rows.is_empty(), "{table} gives no rows: {:?}", answer.error);
            let rows =
                answer.rows.iter().map(|row| row.iter().map(literal).join(", ")).join("), (");
            loader.run(&format!("INSERT INTO {table} VALUES ({rows})")).await;
        }
        loader.run(ASSIGNMENTS).await;
        Self { jobwire, postgres, _worker: worker }
    }

    /// One with jobwire and one with PostgreSQL.
    pub fn sessions(&self) -> (Session, Session) {
        (Session::open(self.jobwire.port), Session::open(self.postgres.port))
    }
}
