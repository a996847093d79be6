//! The parameters that choose jobs. The list and a change to all that match read the same ones.

use super::search::Search;
use crate::tools::web::database::literal;
use crate::tools::web::link::Params;
use crate::tools::web::pages::failures::cause_of;
use crate::tools::web::problem::{Problem, Result};
use crate::tools::web::visit::Request;
use itertools::Itertools;

/// Each is a parameter that a column must equal.
pub const COLUMNS: [&str; 7] = ["status", "queue", "type", "strand", "flow", "step", "unique_key"];
const OTHERS: [&str; 7] = ["q", "where", "from", "to", "cause", "worker", "id"];

pub struct Filter {
    pub params: Params,
    /// All must hold.
    conditions: Vec<String>,
    /// Whether it may have to read every job, and so should not be run again and again.
    pub is_search: bool,
}

fn number(text: &str) -> Result<i64> {
    text.parse().map_err(|_| {
        Problem::bad_input(format!("{text:?} is not a number"), "Start again from Jobs.")
    })
}

fn equality(column: &str, value: &str) -> String {
    match (column, value) {
        ("status", "failed") => "status IN ('retrying', 'dead')".into(),
        _ => format!("{column} = {}", literal(value)),
    }
}

impl Filter {
    pub async fn of(visit: &Request, query: &Params) -> Result<Self> {
        let params = query.only(|name| COLUMNS.contains(&name) || OTHERS.contains(&name));
        let (mut conditions, mut is_search) = (Vec::new(), false);
        let ids = params.iter().filter(|(name, _)| *name == "id").map(|(_, id)| number(id));
        let ids: Vec<_> = ids.try_collect()?;
        if !ids.is_empty() {
            conditions.push(format!("id IN ({})", ids.iter().join(", ")));
        }
        for (name, value) in params.iter() {
            conditions.push(match name {
                column if COLUMNS.contains(&column) => equality(column, value),
                "from" => format!("created_at >= {}", literal(value)),
                "to" => format!("created_at < {}", literal(value)),
                "worker" => {
                    format!(r"status = 'in_flight' AND worker ~ '(^|\()pid {}\)?$'", number(value)?)
                }
                "cause" => {
                    is_search = true;
                    format!("{} = {}", cause_of("last_error"), literal(value))
                }
                "q" => {
                    let Some(search) = Search::of(value) else { continue };
                    is_search |= !matches!(search, Search::Id(_));
                    search.condition()
                }
                "where" if !value.trim().is_empty() => {
                    is_search = true;
                    visit.db.condition(value.trim()).await?
                }
                _ => continue,
            });
        }
        Ok(Self { params, conditions, is_search })
    }

    pub fn is_empty(&self) -> bool {
        self.conditions.is_empty()
    }

    /// The conditions on single columns, which are cheap to ask again and mean the same every time.
    pub fn columns(&self) -> Self {
        let params = self.params.only(|name| COLUMNS.contains(&name));
        let conditions = params.iter().map(|(column, value)| equality(column, value)).collect();
        Self { params, conditions, is_search: false }
    }

    /// A `WHERE` clause on a line of its own, with more conditions. It is empty if there are none.
    pub fn clause(&self, more: &[&str]) -> String {
        let all = self.conditions.iter().map(String::as_str).chain(more.iter().copied());
        match all.filter(|condition| !condition.is_empty()).join("\n  AND ") {
            text if text.is_empty() => text,
            text => format!("\nWHERE {text}"),
        }
    }
}
