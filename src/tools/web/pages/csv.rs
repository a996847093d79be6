//! A query's rows as a file for a spreadsheet, sent as they come.

use super::console::is_number;
use crate::tools::web::problem::Result;
use crate::tools::web::visit::{Answer, Visit};
use axum::body::Body;
use axum::http::header;
use axum::response::IntoResponse;
use futures::{StreamExt, TryStreamExt, future, stream};
use itertools::Itertools;
use tokio_postgres::SimpleQueryMessage;

/// Without it, Excel reads the file in a local encoding.
const BYTE_ORDER_MARK: char = '\u{feff}';

/// A spreadsheet runs a cell that starts as a formula does, quoted or not. An apostrophe makes it text.
fn text_cell(text: &str) -> String {
    let is_formula = text.starts_with(['\t', '\r', '\n'])
        || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    format!("\"{}{}\"", if is_formula { "'" } else { "" }, text.replace('"', "\"\""))
}

fn cell(value: Option<&str>, is_number: bool) -> String {
    match value {
        None => String::new(),
        // Not `-Infinity`.
        Some(number) if is_number && number.ends_with(|c: char| c.is_ascii_digit()) => {
            number.into()
        }
        Some(text) => text_cell(text),
    }
}

pub async fn export(visit: Visit) -> Result<Answer> {
    let (statement, messages) = visit.db.stream(&visit.query.lines("sql")).await?;
    let names = statement.columns().iter().map(|column| text_cell(column.name())).join(",");
    let mut lines = Box::pin(messages.try_filter_map(move |message| {
        let _session_stays_open = &visit;
        let SimpleQueryMessage::Row(row) = message else { return future::ok(None) };
        let columns = statement.columns().iter().enumerate();
        let mut cells = columns
            .map(|(index, column)| cell(row.try_get(index).ok().flatten(), is_number(column)));
        future::ok(Some(cells.join(",") + "\r\n"))
    }));
    // An error up to here gets a page. A later one breaks off the download, which the browser reports.
    let first = lines.try_next().await?.unwrap_or_default();
    let start = stream::once(future::ok(format!("{BYTE_ORDER_MARK}{names}\r\n{first}")));
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
        (header::CONTENT_DISPOSITION, "attachment; filename=\"jobwire.csv\""),
    ];
    Ok(Answer::Other((headers, Body::from_stream(start.chain(lines))).into_response()))
}
