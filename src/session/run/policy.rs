//! INSERT, UPDATE and DELETE on `queues`, `strand_rules` and `crons`.

use super::{Run, assigned, modify, output_row};
use crate::dialect::{Insert, Modify, OnConflict, Statement};
use crate::engine::Write;
use crate::expr::functions::for_whole_texts;
use crate::expr::{Context, Expr, eval_all};
use crate::policy::{Kind, Policies, Policy, PolicyKey, Role};
use crate::query::row_bytes;
use crate::refusal::{Refusal, Result, SqlState};
use crate::session::{Outcome, Row, Session, Tag, offload_if};
use crate::table::policy::{self, Means};
use crate::table::{Table, write};
use crate::value::Value;
use futures::TryStreamExt;
use std::collections::BTreeSet;

/// A new strand is tried against every rule, and each of the others costs memory.
fn most_of(kind: Kind) -> (usize, &'static str) {
    match kind {
        Kind::StrandRule => (1000, "strand rules"),
        Kind::Queue => (100_000, "queues with settings"),
        Kind::Cron => (100_000, "crons"),
        Kind::User => (10_000, "users"),
    }
}

/// One statement's changes to one kind of policy.
pub struct Revision {
    kind: Kind,
    pub before: Policies,
    pub after: Policies,
    pub touched: BTreeSet<PolicyKey>,
    count: usize,
}

impl Revision {
    pub fn new(kind: Kind, policies: Policies) -> Self {
        let count = policies.of_kind(kind).count();
        Self { kind, before: policies.clone(), after: policies, touched: BTreeSet::new(), count }
    }

    pub fn set(&mut self, key: PolicyKey, policy: Option<Policy>) -> Result<()> {
        self.count = self.count + usize::from(policy.is_some())
            - usize::from(self.after.get(&key).is_some());
        let (most, what) = most_of(self.kind);
        if self.count > most {
            let message = format!("there can be at most {most} {what}");
            return Err(Refusal::new(
                SqlState::LIMIT_EXCEEDED,
                message,
                "Delete those that are no longer needed.",
            ));
        }
        self.touched.insert(key.clone());
        self.after.set(key, policy);
        Ok(())
    }

    /// `old` is the row's key before, if it had one.
    fn put(&mut self, table: Table, old: Option<PolicyKey>, policy: Policy) -> Result<()> {
        old.map(|key| self.set(key, None)).transpose()?;
        let key = policy.key();
        if self.after.get(&key).is_some() {
            return Err(write::duplicate(table, &[&key.name]));
        }
        self.set(key, Some(policy))
    }

    fn warning(&self, context: &Context) -> Option<Refusal> {
        self.touched.iter().find_map(|key| {
            policy::warning(self.before.get(key), self.after.get(key)?, &self.after, context.now)
        })
    }
}

fn kind_of(table: Table) -> Result<Kind> {
    table.policy_kind().ok_or_else(|| Refusal::internal("a table was taken for one of policies"))
}

fn build(
    run: &Run,
    table: Table,
    old: Option<&Policy>,
    values: Vec<(usize, Value)>,
) -> Result<Policy> {
    policy::build(table, old, values, Means { now: run.context.now, compile: for_whole_texts })
}

fn fill(run: &Run, row: &mut Row, scan: usize, policy: &Policy) {
    let values = policy::row(policy);
    run.plan.layout.scans[scan]
        .columns
        .iter()
        .for_each(|&(column, slot)| row[slot] = values[column].clone());
}

impl Session {
    /// Adds a revision to the draft. The commit fails if a rival has changed any of its rows.
    pub(super) fn revise(&mut self, revision: &Revision) -> Result<()> {
        let now = self.transaction_time();
        revision.touched.iter().try_for_each(|key| {
            self.transaction.draft.depend_on(key, revision.before.get(key));
            self.write(Write::SetPolicy(key.clone(), revision.after.get(key).cloned()), None, now)
        })
    }

    pub(super) async fn insert_policies(&mut self, run: &Run, insert: &Insert) -> Result<Outcome> {
        self.check_writable(&format!("INSERT INTO {}", insert.table.name()), Role::Admin)?;
        let values = self
            .computed(
                run,
                insert,
                |_, values, context, row| eval_all(values, context, row),
                row_bytes,
            )
            .await?;
        self.indexed().await?;
        let committed = self.view().await?.memory.policies.clone();
        let (policies, own_run) = (self.transaction.draft.shadow().over(&committed), run.clone());
        let (revision, count, rows) =
            offload_if(true, move || inserted(&own_run, policies, values)).await?;
        self.revise(&revision)?;
        Ok(Outcome {
            warning: revision.warning(&run.context),
            ..Outcome::new(Tag::Counted("INSERT 0", count), rows)
        })
    }

    pub(super) async fn modify_policies(&mut self, run: &Run, modify: &Modify) -> Result<Outcome> {
        self.check_writable(
            &format!("{} on {}", modify.command, modify.table.name()),
            Role::Admin,
        )?;
        let mut data = self.data(run, None).await?;
        data.0.adds_queues = !modify.assignments.is_empty();
        let (policies, own_run, own) = (data.0.policies()?, run.clone(), modify.clone());
        let mut revised = self.batches(
            run,
            data,
            |_| 0,
            move |runner| {
                let query = modify::query(&own);
                let rows = runner
                    .rows(&query.relation, &query.outputs.iter().flat_map(Expr::slots).collect())?;
                let run = Run { context: runner.context.clone(), ..own_run };
                Ok(std::iter::once(modified(&run, &own, policies, rows)))
            },
        );
        let revised = self.interruptible(revised.try_next()).await?.into_iter().flatten().next();
        let (revision, count, rows) = revised.ok_or_else(Refusal::shutting_down)?;
        self.revise(&revision)?;
        Ok(Outcome {
            warning: revision.warning(&run.context),
            ..Outcome::new(modify::tag(modify, count), rows)
        })
    }
}

/// The changes, how many rows they are, and what RETURNING gives.
type Revised = (Revision, usize, Vec<Row>);

fn inserted(run: &Run, policies: Policies, values: Vec<Row>) -> Result<Revised> {
    let Statement::Insert(insert) = &run.plan.statement else {
        return Err(Refusal::internal("not an INSERT"));
    };
    let (table, context) = (insert.table, &run.context);
    let (mut revision, mut count, mut returned) =
        (Revision::new(kind_of(table)?, policies), 0, Vec::new());
    for values in values {
        let mut policy =
            build(run, table, None, insert.columns.iter().copied().zip(values).collect())?;
        let (key, mut row) = (policy.key(), vec![Value::Null; run.plan.layout.width]);
        let replaced = match (revision.after.get(&key), &insert.on_conflict) {
            (None, _) | (_, OnConflict::Refuse) => None,
            (_, OnConflict::Skip) => continue,
            _ if revision.touched.contains(&key) => return Err(write::merged_twice()),
            (Some(old), OnConflict::Update(merge)) => {
                merge
                    .scans
                    .into_iter()
                    .zip([old, &policy])
                    .for_each(|(scan, side)| fill(run, &mut row, scan, side));
                if !merge
                    .condition
                    .as_ref()
                    .map_or(Ok(true), |condition| condition.holds(context, &row))?
                {
                    continue;
                }
                policy = build(
                    run,
                    table,
                    Some(old),
                    assigned(&merge.assignments, context, &row, |_| Value::Null)?,
                )?;
                Some(key)
            }
        };
        if let Some(returning) = &insert.returning {
            fill(run, &mut row, returning.scan, &policy);
            returned.push(output_row(&returning.outputs, context, &row)?);
        }
        revision.put(table, replaced, policy)?;
        count += 1;
    }
    Ok((revision, count, returned))
}

fn modified(
    run: &Run,
    modify: &Modify,
    policies: Policies,
    rows: impl Iterator<Item = Result<Row>>,
) -> Result<Revised> {
    let (table, kind, context) = (modify.table, kind_of(modify.table)?, &run.context);
    let (mut revision, mut seen, mut returned) =
        (Revision::new(kind, policies), BTreeSet::new(), Vec::new());
    for row in rows {
        let mut row = row?;
        let key = kind.key(modify.id.eval(context, &row)?.text()?.clone());
        // A row that FROM or USING matches twice is changed once.
        if !seen.insert(key.clone()) {
            continue;
        }
        if modify.assignments.is_empty() {
            revision.set(key, None)?;
        } else {
            let old = revision
                .before
                .get(&key)
                .cloned()
                .unwrap_or_else(|| policy::plain_queue(key.name.clone()));
            let policy = build(
                run,
                table,
                Some(&old),
                assigned(&modify.assignments, context, &row, |_| Value::Null)?,
            )?;
            fill(run, &mut row, 0, &policy);
            revision.put(table, Some(key), policy)?;
        }
        if let Some(outputs) = &modify.returning {
            returned.push(output_row(outputs, context, &row)?);
        }
    }
    Ok((revision, seen.len(), returned))
}
