//! What a page is given, and what it gives back.

use super::database::{Database, Row};
use super::link::{Link, Params, is_within};
use super::problem::{Problem, Result};
use axum::http::StatusCode;
use axum::response::Response;
use jiff::Timestamp;
use maud::Markup;
use std::sync::Arc;

/// Asked before the session is made read-only, so that it can tell a server that is.
pub const STANDING: &str = "SELECT now(), current_user AS user, current_database() AS database,
    current_setting('transaction_read_only') = 'on' AS is_read_only,
    has_table_privilege('jobs', 'INSERT') AS may_enqueue,
    has_table_privilege('jobs', 'DELETE') AS may_operate,
    has_table_privilege('crons', 'UPDATE') AS may_administer,
    has_table_privilege('audit_log', 'SELECT') AS may_audit,
    (SELECT json_agg(datname ORDER BY datname) FROM pg_database
     WHERE has_database_privilege(oid, 'CONNECT')) AS databases";

/// A request, with a session as the person who made it.
pub type Visit = Arc<Request>;

pub struct Request {
    pub db: Database,
    pub standing: Standing,
    /// Empty, or a path such as `/ops` that comes before all of the dashboard's.
    pub prefix: String,
    /// Without the prefix.
    pub path: String,
    pub query: Params,
    /// The body of a POST.
    pub form: Params,
    pub is_logged_in: bool,
}

/// Who is asking, and what the server lets them do. It decides only what is offered.
pub struct Standing {
    /// By the server's clock.
    pub now: Timestamp,
    pub user: String,
    pub database: String,
    pub databases: Vec<String>,
    pub is_read_only: bool,
    pub may_enqueue: bool,
    pub may_operate: bool,
    pub may_administer: bool,
    pub may_audit: bool,
}

pub enum Answer {
    Page(Page),
    /// After a change: where to go, and what to say there.
    Done {
        next: String,
        notice: String,
    },
    Other(Response),
}

pub struct Page {
    pub title: String,
    pub body: Markup,
    pub refresh: Refresh,
    /// Shown above the body, and gives the response its status.
    pub problem: Option<Problem>,
}

/// How a page keeps up with the server.
#[derive(Clone, Copy, PartialEq)]
pub enum Refresh {
    Never,
    /// Values change in place. Rows come and go only when the reader asks.
    Values,
    /// Rows also come and go while nobody is using the page, as on a wall display.
    WhenIdle,
}

impl Standing {
    pub fn of(row: &Row) -> Self {
        let may = |column| row.is(column) && !row.is("is_read_only");
        Self {
            now: row.time("now").unwrap_or_else(Timestamp::now),
            user: row.text("user").into(),
            database: row.text("database").into(),
            databases: row.list("databases"),
            is_read_only: row.is("is_read_only"),
            may_enqueue: may("may_enqueue"),
            may_operate: may("may_operate"),
            may_administer: may("may_administer"),
            may_audit: row.is("may_audit"),
        }
    }
}

impl Request {
    /// It names the database wherever there could be doubt, so that it can be sent to a colleague.
    pub fn link(&self, path: &str) -> Link {
        let Standing { database, databases, .. } = &self.standing;
        let is_plain = databases == &["jobs"];
        Link::new(format!("{}{path}", self.prefix)).with("db", if is_plain { "" } else { database })
    }

    pub fn here(&self) -> Link {
        self.link(&self.path).with_all(&self.query)
    }

    pub fn job_link(&self, id: &str) -> Link {
        self.link(&format!("/jobs/{id}"))
    }

    pub fn jobs_link(&self, filter: &str, value: &str) -> Link {
        self.link("/jobs").with(filter, value)
    }

    pub fn flow_link(&self, name: &str) -> Link {
        self.link("/flow").with("name", name)
    }

    /// Where the URL's `back` leads, or else `usual`.
    pub fn back(&self, usual: Link) -> String {
        let asked = self.query.get("back").filter(|url| is_within(&self.prefix, url));
        asked.map_or_else(|| usual.to_string(), str::to_owned)
    }

    /// Keeps a form from someone whom the server would refuse once they had filled it in.
    pub fn require(&self, is_allowed: bool, role: &str) -> Result<()> {
        let (message, hint) = match (is_allowed, self.standing.is_read_only) {
            (true, _) => return Ok(()),
            (false, true) => ("this server is read-only".into(), "Use one that is not."),
            (false, false) => {
                (format!("this needs the role {role}"), "An admin gives that with GRANT.")
            }
        };
        Err(Problem::new(StatusCode::FORBIDDEN, message, hint))
    }

    /// The id in a path such as `/jobs/7/edit`.
    pub fn job_id(&self) -> Result<i64> {
        let id = self.path.split('/').nth(2).and_then(|id| id.parse().ok());
        id.ok_or_else(|| {
            Problem::missing("that is not a job's id", "Search for the job under Jobs.")
        })
    }
}

impl Page {
    pub fn new(title: impl Into<String>, refresh: Refresh, body: Markup) -> Self {
        Self { title: title.into(), body, refresh, problem: None }
    }

    pub fn with(self, problem: Option<Problem>) -> Self {
        Self { problem, ..self }
    }
}

impl From<Page> for Answer {
    fn from(page: Page) -> Self {
        Self::Page(page)
    }
}
