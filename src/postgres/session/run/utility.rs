//! The statements about the session itself.

use crate::postgres::session::{Response, Session, Tag};
use crate::queue::{Error, MAX_SUBSCRIBED_QUEUES};
use crate::sql::parse::Channel;
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::settings::{self, Settings};
use crate::sql::statement::Statement;
use crate::sql::value::Value;
use std::sync::Arc;

pub async fn utility(session: &mut Session, statement: &Statement) -> Result<Response> {
    let tag = match statement {
        Statement::Empty => return Ok(Response::new(Tag::Empty, Vec::new())),
        Statement::Nothing(tag) => tag,
        Statement::Listen(_) if session.state.channels.len() >= MAX_SUBSCRIBED_QUEUES => {
            return Err(Error::TooManyQueues.into());
        }
        Statement::Prepare { name, plan } => {
            session.prepare(name, plan.clone())?;
            "PREPARE"
        }
        Statement::Listen(channel) => {
            if matches!(channel, Channel::AllJobs | Channel::Queue(_)) {
                session.client.require_to_listen().map_err(Refusal::during("LISTEN for jobs"))?;
            }
            Arc::make_mut(&mut session.state.channels).insert(channel.clone());
            "LISTEN"
        }
        Statement::Unlisten(only) => {
            Arc::make_mut(&mut session.state.channels)
                .retain(|channel| only.as_ref().is_some_and(|only| only != channel));
            "UNLISTEN"
        }
        Statement::Set(changes) => {
            for change in changes {
                set(session, &change.name, change.value.as_deref(), change.is_local)?;
            }
            "SET"
        }
        Statement::Reset(Some(name)) => {
            set(session, name, None, false)?;
            "RESET"
        }
        Statement::Reset(None) => {
            (session.state.settings, session.transaction.lasting) = (session.initial.clone(), None);
            "RESET"
        }
        Statement::Show(name) => {
            return Ok(Response::new(
                Tag::Plain("SHOW"),
                vec![vec![session.settings().get(name)?.into()]],
            ));
        }
        Statement::ShowAll => return show_all(session),
        Statement::Deallocate(Some(name)) => {
            session.prepared(name)?;
            session.close_prepared(name);
            "DEALLOCATE"
        }
        Statement::Deallocate(None) => {
            session.prepared.retain(|name, _| name.is_empty());
            "DEALLOCATE ALL"
        }
        Statement::Close(Some(name)) => {
            session.close_portal(name)?;
            "CLOSE CURSOR"
        }
        Statement::Close(None) => {
            session.portals.retain(|_, _| false);
            "CLOSE CURSOR ALL"
        }
        Statement::DiscardAll => {
            discard_all(session).await?;
            "DISCARD ALL"
        }
        _ => return Err(Refusal::internal("a statement on tables was taken for a utility")),
    };
    Ok(Response::plain(tag))
}

/// `None` is the value that the session started with.
fn set(session: &mut Session, name: &str, value: Option<&str>, is_local: bool) -> Result<()> {
    let initial = session.initial.clone();
    let change = |settings: &mut Settings| match value {
        Some(value) => settings.set(name, value),
        None => settings.reset(name, &initial),
    };
    if is_local {
        return change(session.local_settings());
    }
    change(&mut session.state.settings)?;
    session.transaction.lasting.as_mut().map_or(Ok(()), change)
}

pub fn set_config(session: &mut Session, arguments: &[Value]) -> Result<Value> {
    let Value::Text(name) = &arguments[0] else {
        return Err(Refusal::new(
            SqlState::NULL_NOT_ALLOWED,
            "SET requires parameter name",
            "Name a setting.",
        ));
    };
    let value = arguments[1].non_null().map(Value::text).transpose()?;
    set(session, name, value.map(|value| &**value), arguments[2] == Value::Bool(true))?;
    Ok(session.settings().get(name)?.into())
}

fn show_all(session: &Session) -> Result<Response> {
    let row = |setting: &settings::Setting| {
        Ok([setting.name, session.settings().get(setting.name)?, setting.description]
            .map(Value::from)
            .into())
    };
    Ok(Response::new(
        Tag::Plain("SHOW"),
        settings::KNOWN.iter().map(row).collect::<Result<Vec<_>>>()?,
    ))
}

async fn discard_all(session: &mut Session) -> Result<()> {
    if !session.has_nothing_to_commit() {
        let message = "DISCARD ALL cannot run inside a transaction block";
        return Err(Refusal::new(SqlState::ACTIVE_TRANSACTION, message, "Send it on its own."));
    }
    session.prepared.retain(|name, _| name.is_empty());
    session.portals.retain(|_, _| false);
    session.state = crate::postgres::session::State {
        settings: session.initial.clone(),
        channels: Arc::default(),
    };
    // It cannot be rolled back, and pushes stop first so that no lost job comes straight back.
    session.end_implicit().await?;
    session.review_subscription();
    session.subscribe().await?;
    Ok(session.client.lose_held().await?)
}
