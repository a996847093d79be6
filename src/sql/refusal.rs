//! A request that the server turns down. The client is told why, and the server carries on.
//!
//! A refusal has a code for programs, a message that says what was wrong, and a hint that says what
//! to do. Where PostgreSQL has the same error, the code and the message follow it.

use std::borrow::Cow;
use std::fmt;

/// The result of anything that a client's input can make fail.
pub type Result<T> = std::result::Result<T, Refusal>;

/// PostgreSQL's five-character error code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SqlState(pub &'static str);

impl SqlState {
    pub const WARNING: Self = Self("01000");
    pub const CONNECTION_FAILURE: Self = Self("08006");
    pub const PROTOCOL_VIOLATION: Self = Self("08P01");
    pub const FEATURE_NOT_SUPPORTED: Self = Self("0A000");
    pub const CARDINALITY_VIOLATION: Self = Self("21000");
    pub const NUMERIC_OUT_OF_RANGE: Self = Self("22003");
    pub const NULL_NOT_ALLOWED: Self = Self("22004");
    pub const INVALID_DATETIME: Self = Self("22007");
    pub const DATETIME_OVERFLOW: Self = Self("22008");
    pub const DIVISION_BY_ZERO: Self = Self("22012");
    pub const BAD_COPY_FORMAT: Self = Self("22P04");
    pub const UNTRANSLATABLE_CHARACTER: Self = Self("22P05");
    pub const INVALID_REGULAR_EXPRESSION: Self = Self("2201B");
    pub const INVALID_OFFSET: Self = Self("2201X");
    pub const INVALID_ENCODING: Self = Self("22021");
    pub const INVALID_PARAMETER: Self = Self("22023");
    pub const INVALID_LIMIT: Self = Self("2201W");
    pub const INVALID_TEXT: Self = Self("22P02");
    pub const INVALID_BINARY: Self = Self("22P03");
    pub const NOT_NULL_VIOLATION: Self = Self("23502");
    pub const FOREIGN_KEY_VIOLATION: Self = Self("23503");
    pub const UNIQUE_VIOLATION: Self = Self("23505");
    pub const CHECK_VIOLATION: Self = Self("23514");
    pub const ACTIVE_TRANSACTION: Self = Self("25001");
    pub const READ_ONLY_TRANSACTION: Self = Self("25006");
    pub const NO_ACTIVE_TRANSACTION: Self = Self("25P01");
    pub const FAILED_TRANSACTION: Self = Self("25P02");
    pub const IDLE_IN_TRANSACTION_TIMEOUT: Self = Self("25P03");
    pub const TRANSACTION_TIMEOUT: Self = Self("25P04");
    pub const INVALID_STATEMENT_NAME: Self = Self("26000");
    pub const INVALID_AUTHORIZATION: Self = Self("28000");
    pub const INVALID_PASSWORD: Self = Self("28P01");
    pub const INVALID_CURSOR_NAME: Self = Self("34000");
    pub const UNDEFINED_DATABASE: Self = Self("3D000");
    pub const INVALID_SAVEPOINT: Self = Self("3B001");
    pub const SERIALIZATION_FAILURE: Self = Self("40001");
    pub const DEADLOCK_DETECTED: Self = Self("40P01");
    pub const PRIVILEGE_NOT_REVOKED: Self = Self("01006");
    pub const INSUFFICIENT_PRIVILEGE: Self = Self("42501");
    pub const DUPLICATE_OBJECT: Self = Self("42710");
    pub const RESERVED_NAME: Self = Self("42939");
    pub const GENERATED_ALWAYS: Self = Self("428C9");
    pub const INVALID_NAME: Self = Self("42602");
    pub const SYNTAX_ERROR: Self = Self("42601");
    pub const DUPLICATE_COLUMN: Self = Self("42701");
    pub const UNDEFINED_COLUMN: Self = Self("42703");
    pub const UNDEFINED_OBJECT: Self = Self("42704");
    pub const AMBIGUOUS_FUNCTION: Self = Self("42725");
    pub const DATATYPE_MISMATCH: Self = Self("42804");
    pub const WRONG_OBJECT_TYPE: Self = Self("42809");
    pub const CANNOT_COERCE: Self = Self("42846");
    pub const UNDEFINED_FUNCTION: Self = Self("42883");
    pub const UNDEFINED_TABLE: Self = Self("42P01");
    pub const UNDEFINED_PARAMETER: Self = Self("42P02");
    pub const DUPLICATE_CURSOR: Self = Self("42P03");
    pub const DUPLICATE_DATABASE: Self = Self("42P04");
    pub const DUPLICATE_STATEMENT: Self = Self("42P05");
    pub const INDETERMINATE_DATATYPE: Self = Self("42P18");
    pub const AMBIGUOUS_COLUMN: Self = Self("42702");
    pub const DUPLICATE_ALIAS: Self = Self("42712");
    pub const GROUPING_ERROR: Self = Self("42803");
    pub const INVALID_COLUMN_REFERENCE: Self = Self("42P10");
    pub const INVALID_RECURSION: Self = Self("42P19");
    pub const WINDOWING_ERROR: Self = Self("42P20");
    pub const DISK_FULL: Self = Self("53100");
    pub const OUT_OF_MEMORY: Self = Self("53400");
    pub const TOO_MANY_CONNECTIONS: Self = Self("53300");
    pub const LIMIT_EXCEEDED: Self = Self("54000");
    pub const STATEMENT_TOO_COMPLEX: Self = Self("54001");
    pub const TOO_MANY_COLUMNS: Self = Self("54011");
    pub const WRONG_STATE: Self = Self("55000");
    pub const OBJECT_IN_USE: Self = Self("55006");
    pub const CANNOT_CHANGE_SETTING: Self = Self("55P02");
    pub const LOCK_NOT_AVAILABLE: Self = Self("55P03");
    pub const QUERY_CANCELED: Self = Self("57014");
    pub const CANNOT_CONNECT_NOW: Self = Self("57P03");
    pub const OUTCOME_UNKNOWN: Self = Self("08007");
    pub const ADMIN_SHUTDOWN: Self = Self("57P01");
    pub const IDLE_SESSION_TIMEOUT: Self = Self("57P05");
    pub const INTERNAL_ERROR: Self = Self("XX000");
}

/// What was wrong, and what to do about it. Boxed so that results stay small on the hot path.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal(Box<Report>);

/// The fields of a [`Refusal`], as the protocol carries them.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub state: SqlState,
    pub message: String,
    pub hint: Cow<'static, str>,
    pub detail: Option<String>,
    /// Where in the query string, counting characters from 1.
    pub position: Option<u64>,
    /// What the server was working on, such as which parameter.
    pub context: Option<String>,
    pub rule: Option<Rule>,
}

/// The rule of a table that a row has broken.
#[derive(Clone, Debug, PartialEq)]
pub enum Rule {
    NotNull { table: &'static str, column: String },
    Constraint { table: &'static str, name: String },
}

impl Refusal {
    pub fn new(
        state: SqlState,
        message: impl Into<String>,
        hint: impl Into<Cow<'static, str>>,
    ) -> Self {
        Self(Box::new(Report {
            state,
            message: message.into(),
            hint: hint.into(),
            detail: None,
            position: None,
            context: None,
            rule: None,
        }))
    }

    /// Something that PostgreSQL does and jobwire does not.
    pub fn unsupported(what: impl fmt::Display, hint: impl Into<Cow<'static, str>>) -> Self {
        Self::new(SqlState::FEATURE_NOT_SUPPORTED, format!("{what} is not supported"), hint)
    }

    pub fn too_large(what: &str, bytes: usize, limit_bytes: usize) -> Self {
        Self::new(
            SqlState::LIMIT_EXCEEDED,
            format!("{what} is {bytes} bytes, and the limit is {limit_bytes}"),
            "Send less at a time. Keep large data elsewhere, and give the job a reference to it.",
        )
    }

    /// `needed` names the role that would allow it.
    pub fn forbidden(what: impl fmt::Display, needed: &str) -> Self {
        let hint = format!(
            "It needs the role {needed}. An admin gives that with GRANT {needed} ON DATABASE database TO name."
        );
        Self::new(SqlState::INSUFFICIENT_PRIVILEGE, format!("permission denied for {what}"), hint)
    }

    pub fn malformed(cause: impl Into<String>) -> Self {
        let hint = "The client broke the PostgreSQL protocol. Check its driver, and any proxy.";
        Self::new(SqlState::PROTOCOL_VIOLATION, cause, hint)
    }

    /// A state that the server's own checks should have ruled out.
    pub fn internal(cause: impl fmt::Display) -> Self {
        let hint = "This is a bug in jobwire. Please report it, with the statement.";
        Self::new(SqlState::INTERNAL_ERROR, format!("internal error: {cause}"), hint)
    }

    pub fn role_exists(name: &str) -> Self {
        let hint =
            "Choose another name. admin, operator, producer, reader and worker are the roles.";
        Self::new(SqlState::DUPLICATE_OBJECT, format!("role {} already exists", quoted(name)), hint)
    }

    pub fn client_gone() -> Self {
        Self::new(SqlState::CONNECTION_FAILURE, "the client has gone", "Connect again.")
    }

    pub fn shutting_down() -> Self {
        let message = "terminating connection due to administrator command";
        Self::new(
            SqlState::ADMIN_SHUTDOWN,
            message,
            "The server is stopping, or an admin has ended the session. Connect again.",
        )
    }

    pub fn with_hint(mut self, hint: impl Into<Cow<'static, str>>) -> Self {
        self.0.hint = hint.into();
        self
    }

    pub fn with_detail(mut self, detail: impl Into<String>) -> Self {
        self.0.detail = Some(detail.into());
        self
    }

    pub fn with_context(mut self, context: impl Into<String>) -> Self {
        self.0.context = Some(context.into());
        self
    }

    pub fn with_rule(mut self, rule: Rule) -> Self {
        self.0.rule = Some(rule);
        self
    }

    /// Points at a place in the statement, unless a more exact one is known.
    pub fn at(mut self, position: u64) -> Self {
        if self.0.position.is_none() && position > 0 {
            self.0.position = Some(position);
        }
        self
    }
}

impl std::ops::Deref for Refusal {
    type Target = Report;

    fn deref(&self) -> &Report {
        &self.0
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. {}", self.message, self.hint)
    }
}

impl std::error::Error for Refusal {}

/// Quotes a client's text for a message, cut short so that a huge value makes a small error.
pub fn quoted(text: &str) -> String {
    const SHOWN_BYTES: usize = 200;
    let shown = &text[..text.floor_char_boundary(SHOWN_BYTES)];
    let more = if shown.len() < text.len() { "..." } else { "" };
    format!("\"{shown}{more}\"")
}

/// A hint that names the candidate nearest to a misspelt word, if one is near.
pub fn did_you_mean<'a>(word: &str, names: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let word = word[..word.floor_char_boundary(64)].to_lowercase();
    let scored = names.into_iter().map(|name| (strsim::jaro_winkler(&word, name), name));
    let (score, name) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (score >= 0.85).then(|| format!("Perhaps you meant \"{name}\"."))
}
