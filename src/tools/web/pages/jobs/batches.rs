//! Makes a change to many jobs, a batch at a time.
//!
//! The jobs are chosen once, while the session only reads, and all before the first write. A typed
//! condition that was asked again, such as "the newest 100", would keep finding more.

use super::action::Action;
use super::filter::Filter;
use crate::tools::web::problem::{Problem, Result};
use crate::tools::web::visit::Request;
use itertools::Itertools;
use roaring::RoaringTreemap;
use tokio_postgres::error::SqlState;

/// All other clients wait while a statement is applied, so none is large.
const BATCH_SIZE: usize = 2000;

/// The jobs to change, in the order of these fields. Only a cancellation uses the first and the last.
#[derive(Default)]
pub struct Chosen {
    /// Pending jobs that the cancelling of another could release, as any that has yielded.
    fallbacks: RoaringTreemap,
    usual: RoaringTreemap,
    /// Other pending jobs. Most are doomed by then, which lets a retry of the flow bring them back.
    dependants: RoaringTreemap,
}

/// How far a change has got.
#[derive(Default)]
pub struct Progress {
    pub changed: i64,
    /// Those that the server refused one by one, as for a unique key that another job holds.
    pub refused: i64,
    pub first_refusal: Option<String>,
}

impl Chosen {
    pub async fn read(visit: &Request, action: Action, clause: &str) -> Result<Self> {
        let mut chosen = Self::default();
        let sql = format!("SELECT id, status, run_if, stage FROM jobs{clause}");
        let reading = visit.db.for_each_row(&sql, |job| {
            let group = match (action, job.text("status"), job.text("run_if")) {
                (Action::Cancel, "pending", "completed") if job.int("stage") == 0 => {
                    &mut chosen.dependants
                }
                (Action::Cancel, "pending", _) => &mut chosen.fallbacks,
                _ => &mut chosen.usual,
            };
            group.insert(job.int("id").cast_unsigned());
        });
        reading.await?;
        Ok(chosen)
    }

    pub fn count(&self) -> u64 {
        self.fallbacks.len() + self.usual.len() + self.dependants.len()
    }

    /// Passes over a job that has left the filter's status, queue or the like meanwhile.
    pub async fn change(
        &self,
        visit: &Request,
        action: Action,
        filter: &Filter,
        progress: &mut Progress,
    ) -> Result<()> {
        let statement = action.statement(&visit.form);
        let filter = filter.columns();
        let sql = |ids: &[u64]| {
            format!("{statement}{} RETURNING id", filter.clause(&[&among(ids), action.condition()]))
        };
        for group in [&self.fallbacks, &self.usual, &self.dependants] {
            let mut ids = group.iter();
            loop {
                // So that no job of an ordered strand runs out of turn, its first is the first to come
                // back, and the last to go.
                let batch = if action == Action::Retry {
                    ids.by_ref().take(BATCH_SIZE).collect_vec()
                } else {
                    ids.by_ref().rev().take(BATCH_SIZE).collect_vec()
                };
                if batch.is_empty() {
                    break;
                }
                if action == Action::Cancel {
                    let doomed = format!(
                        "SELECT id FROM jobs WHERE status = 'cancelled' AND {}",
                        among(&batch)
                    );
                    progress.changed += visit.db.rows_unlisted(&doomed).await?.len() as i64;
                }
                write(visit, sql, &batch, progress).await?;
            }
        }
        Ok(())
    }
}

fn among(ids: &[u64]) -> String {
    format!("id = ANY ('{{{}}}')", ids.iter().join(","))
}

/// If one job fails the statement, each half is tried apart, until that job is alone.
async fn write(
    visit: &Request,
    sql: impl Fn(&[u64]) -> String,
    batch: &[u64],
    progress: &mut Progress,
) -> Result<()> {
    let mut parts = vec![batch];
    while let Some(part) = parts.pop() {
        match visit.db.write(&sql(part)).await {
            Ok(rows) => progress.changed += rows.len() as i64,
            Err(problem) if !is_of_one_job(&problem) => return Err(problem),
            Err(problem) if part.len() == 1 => {
                progress.refused += 1;
                progress.first_refusal.get_or_insert(problem.message);
            }
            Err(_) => parts.extend(part.chunks(part.len().div_ceil(2)).rev()),
        }
    }
    Ok(())
}

fn is_of_one_job(problem: &Problem) -> bool {
    problem.is(&SqlState::UNIQUE_VIOLATION)
        || problem.is(&SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE)
}
