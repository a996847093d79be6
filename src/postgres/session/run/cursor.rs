//! DECLARE, FETCH and MOVE. A cursor is a portal, under the same names.

use super::{Run, select};
use crate::postgres::session::portal::Lifetime;
use crate::postgres::session::{Formats, Portal, PortalState, Response, Session, Tag};
use crate::queue::MAX_TRANSACTION_BYTES;
use crate::sql::exec::row_bytes;
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::statement::{Fetch, Plan, Statement};
use std::sync::Arc;

pub async fn declare(
    session: &mut Session,
    run: &Run,
    name: &str,
    is_held: bool,
    query: &Arc<Plan>,
) -> Result<Response> {
    if !is_held && !session.client.is_in_transaction() {
        let message = "DECLARE CURSOR can only be used in transaction blocks";
        return Err(Refusal::new(
            SqlState::NO_ACTIVE_TRANSACTION,
            message,
            "Send BEGIN first, or declare it WITH HOLD.",
        ));
    }
    let state = PortalState::Started(Response::new(
        Tag::SELECT,
        select::rows_of(&mut session.client, run, query).await?,
    ));
    let lifetime = if is_held { Lifetime::SessionIfCommitted } else { Lifetime::Transaction };
    session.open_portal(
        name,
        Portal { plan: query.clone(), formats: Formats::default(), state, lifetime },
    )?;
    Ok(Response::plain("DECLARE CURSOR"))
}

pub async fn fetch(session: &mut Session, run: &Run, fetch: &Fetch) -> Result<Response> {
    let mut cursor = session.close_portal(&fetch.name)?;
    if let PortalState::Bound(parameters) = &cursor.state
        && matches!(&cursor.plan.statement, Statement::Select(select) if !select.acts())
        && cursor.plan.layout.hoisted.is_empty()
    {
        let mut bound = run.clone();
        bound.context.parameters = parameters.clone();
        let rows = select::rows_of(&mut session.client, &bound, &cursor.plan).await?;
        cursor.state = PortalState::Started(Response::new(Tag::SELECT, rows));
    }
    let fits = fetch.is_move || run.plan.column_types().eq(cursor.plan.column_types());
    let PortalState::Started(Response { rows: source, .. }) = &mut cursor.state else {
        return Err(Refusal::unsupported(
            "FETCH from a portal that changes jobs and has not run",
            "Send Execute.",
        ));
    };
    if !fits {
        return Err(Refusal::unsupported(
            "a FETCH whose cursor has changed its columns",
            "Prepare the FETCH again.",
        ));
    }
    let response = if fetch.count == usize::MAX && !fetch.is_move {
        Response::new(Tag::Rows("FETCH"), std::mem::take(source))
    } else {
        let (mut rows, mut count, mut bytes) = (Vec::new(), 0, 0);
        let mut share = session.client.buffer_share();
        while count < fetch.count {
            match source.pop() {
                Some(row) => {
                    count += 1;
                    bytes += if fetch.is_move { 0 } else { row_bytes(&row) };
                    if bytes > MAX_TRANSACTION_BYTES {
                        return Err(Refusal::too_large("one FETCH", bytes, MAX_TRANSACTION_BYTES));
                    }
                    share.resize(bytes)?;
                    if !fetch.is_move {
                        rows.push(row);
                    }
                }
                None if session.client.interruptible(source.refill()).await? => {}
                None => break,
            }
        }
        Response::new(
            if fetch.is_move { Tag::Counted("MOVE", count) } else { Tag::Rows("FETCH") },
            rows,
        )
    };
    session.open_portal(&fetch.name, cursor)?;
    Ok(response)
}
