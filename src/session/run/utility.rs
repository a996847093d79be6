//! The statements about the session itself.

use crate::dialect::{Channel, Statement};
use crate::engine::Command;
use crate::policy::Role;
use crate::refusal::{Refusal, Result, SqlState};
use crate::session::{Outcome, Session, Tag};
use crate::settings::{self, Settings};
use crate::value::Value;
use std::sync::Arc;

/// A push costs time for each queue that its listener has named.
const MAX_CHANNELS: usize = 10_000;

impl Session {
    pub(super) async fn utility(&mut self, statement: &Statement) -> Result<Outcome> {
        let tag = match statement {
            Statement::Empty => return Ok(Outcome::new(Tag::Empty, Vec::new())),
            Statement::Nothing(tag) => tag,
            Statement::Listen(_) if self.state.channels.len() >= MAX_CHANNELS => {
                let message = format!("a session can listen to at most {MAX_CHANNELS} channels");
                return Err(Refusal::new(
                    SqlState::LIMIT_EXCEEDED,
                    message,
                    "LISTEN jobs covers every queue.",
                ));
            }
            Statement::Prepare { name, plan } => {
                self.prepare(name, plan.clone())?;
                "PREPARE"
            }
            Statement::Listen(channel) => {
                if matches!(channel, Channel::AllJobs | Channel::Queue(_)) {
                    self.login.require(Role::Worker, "LISTEN for jobs")?;
                }
                Arc::make_mut(&mut self.state.channels).insert(channel.clone());
                "LISTEN"
            }
            Statement::Unlisten(only) => {
                Arc::make_mut(&mut self.state.channels)
                    .retain(|channel| only.as_ref().is_some_and(|only| only != channel));
                "UNLISTEN"
            }
            Statement::Set(changes) => {
                changes.iter().try_for_each(|change| {
                    self.set(&change.name, change.value.as_deref(), change.is_local)
                })?;
                "SET"
            }
            Statement::Reset(Some(name)) => self.set(name, None, false).map(|()| "RESET")?,
            Statement::Reset(None) => {
                (self.state.settings, self.transaction.lasting) = (self.initial.clone(), None);
                "RESET"
            }
            Statement::Show(name) => {
                return Ok(Outcome::new(
                    Tag::Plain("SHOW"),
                    vec![vec![self.settings().get(name)?.into()]],
                ));
            }
            Statement::ShowAll => return self.show_all(),
            Statement::Deallocate(Some(name)) => {
                self.prepared(name)?;
                self.close_prepared(name);
                "DEALLOCATE"
            }
            Statement::Deallocate(None) => {
                self.prepared.retain(|name, _| name.is_empty());
                "DEALLOCATE ALL"
            }
            Statement::Close(Some(name)) => self.close_portal(name).map(|_| "CLOSE CURSOR")?,
            Statement::Close(None) => {
                self.portals.retain(|_, _| false);
                "CLOSE CURSOR ALL"
            }
            Statement::DiscardAll => self.discard_all().await.map(|()| "DISCARD ALL")?,
            _ => return Err(Refusal::internal("a statement on tables was taken for a utility")),
        };
        Ok(Outcome::plain(tag))
    }

    /// `None` is the value that the session started with.
    fn set(&mut self, name: &str, value: Option<&str>, is_local: bool) -> Result<()> {
        let initial = self.initial.clone();
        let change = |settings: &mut Settings| match value {
            Some(value) => settings.set(name, value),
            None => settings.reset(name, &initial),
        };
        if is_local {
            return change(self.make_local());
        }
        change(&mut self.state.settings)?;
        self.transaction.lasting.as_mut().map_or(Ok(()), change)
    }

    pub(super) fn set_config(&mut self, arguments: &[Value]) -> Result<Value> {
        let Value::Text(name) = &arguments[0] else {
            return Err(Refusal::new(
                SqlState::NULL_NOT_ALLOWED,
                "SET requires parameter name",
                "Name a setting.",
            ));
        };
        let value = arguments[1].non_null().map(Value::text).transpose()?;
        self.set(name, value.map(|value| &**value), arguments[2] == Value::Bool(true))?;
        Ok(self.settings().get(name)?.into())
    }

    fn show_all(&self) -> Result<Outcome> {
        let row = |setting: &settings::Setting| {
            Ok([setting.name, self.settings().get(setting.name)?, setting.description]
                .map(Value::from)
                .into())
        };
        Ok(Outcome::new(
            Tag::Plain("SHOW"),
            settings::KNOWN.iter().map(row).collect::<Result<Vec<_>>>()?,
        ))
    }

    async fn discard_all(&mut self) -> Result<()> {
        if !self.has_nothing_to_commit() {
            let message = "DISCARD ALL cannot run inside a transaction block";
            return Err(Refusal::new(SqlState::ACTIVE_TRANSACTION, message, "Send it on its own."));
        }
        self.prepared.retain(|name, _| name.is_empty());
        self.portals.retain(|_, _| false);
        self.state =
            crate::session::State { settings: self.initial.clone(), channels: Arc::default() };
        // It cannot be rolled back, and pushes stop first so that no lost job comes straight back.
        self.end_implicit().await?;
        self.update_subscription().await?;
        self.engine.ask(Command::LoseHeld).await.map(drop)
    }
}
