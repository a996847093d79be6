//! A session's settings: what `SET` changes and `SHOW` reads.
//!
//! `known` declares each one. A value is held as the text that `SHOW` gives and, if the server acts
//! on it, also as a typed field of `Effective`. A `SET` changes both or neither.
//!
//! A *custom* setting, such as `app.tenant`, is one that an application makes up. It has a dot in
//! its name, and is only kept.

mod effective;
mod known;

pub use effective::Effective;
pub use known::{KNOWN, SERVER_VERSION, Setting};

use crate::sql::refusal::{Refusal, Result, SqlState, did_you_mean, quoted};
use known::Behaviour;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Bounds on the settings that applications make up, such as `app.tenant`.
const MAX_SETTINGS: usize = 1000;
const MAX_SETTING_BYTES: usize = 8192;

/// One session's values. Cheap to clone, so that a transaction can keep those that it started with.
#[derive(Clone, Debug, Default)]
pub struct Settings(Arc<Inner>);

#[derive(Clone, Debug, Default)]
struct Inner {
    /// What `SHOW` gives for each setting that has been set, by lower-case name.
    shown: BTreeMap<String, String>,
    effective: Effective,
}

impl std::ops::Deref for Settings {
    type Target = Effective;

    fn deref(&self) -> &Effective {
        &self.0.effective
    }
}

pub fn find(name: &str) -> Option<&'static Setting> {
    KNOWN.iter().find(|setting| setting.name.eq_ignore_ascii_case(name))
}

fn is_custom(name: &str) -> bool {
    name.split_once('.').is_some_and(|(owner, _)| !owner.eq_ignore_ascii_case("jobwire"))
}

fn unknown(name: &str) -> Refusal {
    let hint = did_you_mean(name, KNOWN.iter().map(|setting| setting.name));
    Refusal::new(
        SqlState::UNDEFINED_OBJECT,
        format!("unrecognized configuration parameter {}", quoted(name)),
        hint.unwrap_or_else(|| "SHOW ALL lists the settings.".into()),
    )
}

impl Settings {
    pub fn get(&self, name: &str) -> Result<&str> {
        let set = self.0.shown.get(&name.to_ascii_lowercase()).map(String::as_str);
        let inherited = || {
            self.0.shown.get(&format!("default_{}", name.to_ascii_lowercase())).map(String::as_str)
        };
        set.or_else(inherited).or_else(|| Some(find(name)?.default)).ok_or_else(|| unknown(name))
    }

    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let bytes = name.len() + value.len();
        if bytes > MAX_SETTING_BYTES {
            return Err(Refusal::too_large("the setting", bytes, MAX_SETTING_BYTES));
        }
        let mut effective = self.0.effective.clone();
        let shown = match find(name) {
            Some(Setting { behaviour: Behaviour::Fixed, name, .. }) => {
                let message = format!("parameter \"{name}\" cannot be changed");
                return Err(Refusal::new(
                    SqlState::CANNOT_CHANGE_SETTING,
                    message,
                    "It describes the server.",
                ));
            }
            Some(Setting { behaviour: Behaviour::Parsed(parse), name, .. }) => {
                parse(&mut effective, value.trim()).map_err(|bad| bad.refusal(name, value))?
            }
            Some(_) => value.to_owned(),
            None if !is_custom(name) => return Err(unknown(name)),
            None if self.0.shown.len() >= MAX_SETTINGS && self.get(name).is_err() => {
                let message = format!("a session can have at most {MAX_SETTINGS} settings");
                return Err(Refusal::new(SqlState::LIMIT_EXCEEDED, message, "Run RESET ALL."));
            }
            None => value.to_owned(),
        };
        self.record(name, shown);
        Arc::make_mut(&mut self.0).effective = effective;
        Ok(())
    }

    /// Sets what `SHOW` gives, for the settings that only the server changes.
    pub fn record(&mut self, name: &str, shown: String) {
        Arc::make_mut(&mut self.0).shown.insert(name.to_ascii_lowercase(), shown);
    }

    /// Gives one setting the value that it has in `initial`.
    pub fn reset(&mut self, name: &str, initial: &Self) -> Result<()> {
        self.set(name, initial.get(name).unwrap_or(""))
    }

    /// True only if nothing has been set since one was cloned from the other.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The settings that drivers are told of, at the start and when they change.
    pub fn reported(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let reported = KNOWN.iter().filter(|setting| setting.is_reported);
        reported.map(|setting| (setting.name, self.get(setting.name).unwrap_or_default()))
    }
}
