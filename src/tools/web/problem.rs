//! Why a request has failed, and what to do about it.

use axum::http::StatusCode;
use tokio_postgres::error::SqlState;

pub type Result<T> = std::result::Result<T, Problem>;

#[derive(Debug)]
pub struct Problem {
    pub status: StatusCode,
    pub message: String,
    pub hint: String,
    /// If it is the server's refusal.
    pub code: Option<SqlState>,
}

const UNREACHABLE_HINT: &str =
    "Check that the server is running, and that this dashboard's --url names it.";

impl Problem {
    pub fn new(status: StatusCode, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { status, message: message.into(), hint: hint.into(), code: None }
    }

    pub fn bad_input(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, message, hint)
    }

    pub fn missing(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message, hint)
    }

    pub fn is(&self, code: &SqlState) -> bool {
        self.code.as_ref() == Some(code)
    }

    /// Whether to try again later may be all that it takes.
    pub fn is_outage(&self) -> bool {
        self.status == StatusCode::SERVICE_UNAVAILABLE
    }

    /// Of a failure to connect.
    pub fn of_connecting(error: &anyhow::Error) -> Self {
        match error.downcast_ref::<tokio_postgres::Error>().and_then(Self::of_refusal) {
            Some(refusal) => refusal,
            None => {
                Self::new(StatusCode::SERVICE_UNAVAILABLE, format!("{error:#}"), UNREACHABLE_HINT)
            }
        }
    }

    fn of_refusal(error: &tokio_postgres::Error) -> Option<Self> {
        let refusal = error.as_db_error()?;
        let status = match refusal.code().code() {
            "28P01" | "28000" => StatusCode::UNAUTHORIZED,
            "42501" | "25006" => StatusCode::FORBIDDEN,
            "3D000" => StatusCode::NOT_FOUND,
            "53300" | "57P01" | "57P03" | "08006" | "08007" => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        let hint = match refusal.code() {
            &SqlState::QUERY_CANCELED => {
                "Narrow it by status, queue, type or time. The dashboard's --query-timeout sets the limit."
            }
            _ => refusal.hint().unwrap_or_default(),
        };
        Some(Self {
            code: Some(refusal.code().clone()),
            ..Self::new(status, refusal.message(), hint)
        })
    }
}

impl From<tokio_postgres::Error> for Problem {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::of_refusal(&error).unwrap_or_else(|| {
            let message = format!("the connection to the server was lost: {error}");
            let hint =
                format!("{UNREACHABLE_HINT} A change that was under way may have been made.");
            Self::new(StatusCode::SERVICE_UNAVAILABLE, message, hint)
        })
    }
}
