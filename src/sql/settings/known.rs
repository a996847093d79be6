//! Every setting, declared once.

use super::Effective;
use super::effective::{self, BadValue};

/// The PostgreSQL release whose behaviour jobwire follows.
pub const SERVER_VERSION: &str = "18.0";

/// The declaration of one setting.
pub struct Setting {
    pub name: &'static str,
    pub default: &'static str,
    pub description: &'static str,
    /// Whether the client is told its value at the start, and whenever it changes.
    pub is_reported: bool,
    pub behaviour: Behaviour,
}

type Parser = fn(&mut Effective, &str) -> Result<String, BadValue>;

/// What `SET` does with a value.
pub enum Behaviour {
    /// It is refused.
    Fixed,
    /// Any text is kept.
    Free,
    /// Checks a value, puts it into effect, and returns how it is shown.
    Parsed(Parser),
}

const fn setting(
    name: &'static str,
    default: &'static str,
    description: &'static str,
    behaviour: Behaviour,
) -> Setting {
    Setting { name, default, description, is_reported: false, behaviour }
}

const fn parsed(
    name: &'static str,
    default: &'static str,
    description: &'static str,
    parser: Parser,
) -> Setting {
    setting(name, default, description, Behaviour::Parsed(parser))
}

const fn fixed(name: &'static str, value: &'static str) -> Setting {
    setting(name, value, "Describes the server.", Behaviour::Fixed)
}

/// One that drivers and tools set, and that has nothing to act on here.
const fn inert(name: &'static str, default: &'static str) -> Setting {
    setting(name, default, "Accepted for compatibility, with no effect.", Behaviour::Free)
}

impl Setting {
    const fn reported(mut self) -> Self {
        self.is_reported = true;
        self
    }
}

pub static KNOWN: &[Setting] = &[
    parsed(
        "jobwire.prefetch",
        "1",
        "The most pushed jobs that the connection holds. 0 pauses.",
        effective::prefetch,
    ),
    parsed(
        "jobwire.lease",
        "0",
        "How long pushed jobs are leased. 0 ties them to the connection.",
        effective::lease,
    ),
    parsed(
        "synchronous_commit",
        "on",
        "Whether a reply waits for the disk.",
        effective::synchronous_commit,
    ),
    parsed(
        "statement_timeout",
        "0",
        "How long a statement may run or wait. 0 is no limit.",
        effective::statement_timeout,
    ),
    parsed(
        "lock_timeout",
        "0",
        "How long a statement may wait for another's key or edit. 0 is no limit.",
        effective::lock_timeout,
    ),
    parsed(
        "transaction_timeout",
        "0",
        "Ends a session whose transaction lasts longer. 0 is no limit.",
        effective::transaction_timeout,
    ),
    parsed(
        "idle_in_transaction_session_timeout",
        "0",
        "Ends a session that is idle for longer in a transaction. 0 is no limit.",
        effective::idle_in_transaction_timeout,
    ),
    parsed(
        "idle_session_timeout",
        "0",
        "Ends a session that is idle for longer outside a transaction. 0 is no limit.",
        effective::idle_session_timeout,
    ),
    parsed(
        "application_name",
        "",
        "Names the worker in jobs and job_errors.",
        effective::application_name,
    )
    .reported(),
    parsed("TimeZone", "UTC", "The zone in which times are read and shown.", effective::time_zone)
        .reported(),
    parsed("DateStyle", "ISO, MDY", "How dates are shown.", effective::date_style).reported(),
    parsed("IntervalStyle", "postgres", "How intervals are shown.", effective::interval_style)
        .reported(),
    parsed("client_encoding", "UTF8", "The client's character set.", effective::client_encoding)
        .reported(),
    parsed(
        "standard_conforming_strings",
        "on",
        "A backslash in '...' is itself.",
        effective::always_on,
    )
    .reported(),
    parsed(
        "client_min_messages",
        "notice",
        "At error, warnings are not sent.",
        effective::client_min_messages,
    ),
    parsed(
        "default_transaction_read_only",
        "off",
        "Whether transactions may not write.",
        effective::default_read_only,
    )
    .reported(),
    parsed(
        "default_transaction_isolation",
        "read committed",
        "The isolation of transactions.",
        effective::default_isolation,
    ),
    fixed("transaction_isolation", "read committed"),
    fixed("transaction_read_only", "off"),
    fixed("server_version", SERVER_VERSION).reported(),
    fixed("server_version_num", "180000"),
    fixed("server_encoding", "UTF8").reported(),
    fixed("integer_datetimes", "on").reported(),
    fixed("in_hot_standby", "off").reported(),
    fixed("is_superuser", "on").reported(),
    fixed("session_authorization", "").reported(),
    fixed("max_identifier_length", "63"),
    fixed("max_index_keys", "32"),
    fixed("default_table_access_method", "heap"),
    fixed("default_tablespace", ""),
    setting("ssl", "off", "Whether this connection has TLS.", Behaviour::Fixed),
    parsed(
        "password_encryption",
        "scram-sha-256",
        "How passwords are kept.",
        effective::always_scram,
    ),
    parsed("scram_iterations", "4096", "How passwords are hashed.", effective::scram_iterations)
        .reported(),
    parsed("search_path", "\"$user\", public", "The tables are in public.", effective::search_path)
        .reported(),
    parsed("extra_float_digits", "1", "Floats are shown exactly.", effective::extra_float_digits),
    parsed("bytea_output", "hex", "How bytes are shown.", effective::bytea_output),
    inert("synchronize_seqscans", "on"),
    inert("jit", "off"),
    inert("plan_cache_mode", "auto"),
    inert("row_security", "on"),
    inert("work_mem", "4MB"),
];
