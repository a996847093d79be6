//! INSERT, UPDATE and DELETE on `queues`, `job_types`, `strand_rules` and `crons`.

use super::rows::{assigned, output_row};
use super::{Run, edit, enqueue, read};
use crate::postgres::session::{Response, Row, Tag, offload_if};
use crate::queue::policy::{Kind, Policy};
use crate::queue::{Client, PolicyChanges, Purpose};
use crate::sql::exec::row_bytes;
use crate::sql::expr::functions::for_whole_texts;
use crate::sql::expr::{Context, Expr, eval_all};
use crate::sql::refusal::{Refusal, Result};
use crate::sql::statement::{Insert, Modify, OnConflict, Statement};
use crate::sql::tables::policy::{self, Means};
use crate::sql::tables::{Table, write};
use crate::sql::value::Value;
use futures::TryStreamExt;
use std::collections::BTreeSet;

/// What one statement does.
struct Effect {
    changes: PolicyChanges,
    row_count: usize,
    returned: Vec<Row>,
}

impl Effect {
    fn new(changes: PolicyChanges) -> Self {
        Self { changes, row_count: 0, returned: Vec::new() }
    }

    /// Refuses a name that is taken.
    fn add(&mut self, table: Table, policy: Policy) -> Result<()> {
        let key = policy.key();
        if self.changes.after().get(&key).is_some() {
            return Err(write::duplicate(table, &[&key.name]));
        }
        Ok(self.changes.put(policy)?)
    }

    async fn apply(
        self,
        client: &mut Client,
        context: &Context,
        purpose: &Purpose,
        tag: Tag,
    ) -> Result<Response> {
        // The statement's role has been checked, so only a change of retention can be forbidden.
        let changed = client.change_policies(&self.changes, purpose, self.row_count).await;
        changed.map_err(Refusal::during("a change of keep_completed or keep_dead"))?;
        let (changes, now) = (self.changes, context.now);
        // Each new rule is compared with every other.
        let warning = offload_if(changes.touched().len() > 1, move || {
            let (before, after) = (changes.before(), changes.after());
            let mut touched = changes.touched().iter();
            Ok(touched
                .find_map(|key| policy::warning(before.get(key), after.get(key)?, after, now)))
        });
        Ok(Response { warning: warning.await?, ..Response::new(tag, self.returned) })
    }
}

pub async fn insert(client: &mut Client, run: &Run, insert: &Insert) -> Result<Response> {
    let command = format!("INSERT INTO {}", insert.table.name());
    client
        .require_to_write(kind_of(insert.table)?.least_role())
        .map_err(Refusal::during(command))?;
    let values_of = |_: &[usize], values: &[Expr], context: &Context, row: &[Value]| {
        eval_all(values, context, row)
    };
    let rows = enqueue::read_source(client, run, insert, values_of, row_bytes).await?;
    let (changes, own_run) = (client.policy_changes(kind_of(insert.table)?).await?, run.clone());
    let effect = offload_if(true, move || inserted(&own_run, changes, rows)).await?;
    let tag = Tag::Counted("INSERT 0", effect.row_count);
    effect.apply(client, &run.context, &run.purpose("INSERT", Some(insert.table)), tag).await
}

pub async fn modify(client: &mut Client, run: &Run, modify: &Modify) -> Result<Response> {
    let purpose = edit::authorize(client, run, modify)?;
    let mut input = read::input(client, run, None).await?;
    input.data.adds_rows = !modify.assignments.is_empty();
    let changes = input.data.view()?.policy_changes(kind_of(modify.table)?)?;
    let (own_run, own) = (run.clone(), modify.clone());
    let mut effects = read::batches(run, input, size_of_val, move |runner| {
        let query = edit::query(&own);
        let wanted = query.outputs.iter().flat_map(Expr::slots).collect();
        let rows = runner.rows(&query.relation, &wanted)?;
        let run = Run { context: runner.context.clone(), ..own_run };
        Ok(std::iter::once(modified(&run, &own, changes, rows)))
    });
    let effect = client.interruptible(effects.try_next()).await?.into_iter().flatten().next();
    let effect = effect.ok_or_else(Refusal::shutting_down)?;
    let tag = edit::tag(modify, effect.row_count);
    effect.apply(client, &run.context, &purpose, tag).await
}

fn inserted(run: &Run, changes: PolicyChanges, rows: Vec<Row>) -> Result<Effect> {
    let Statement::Insert(insert) = &run.plan.statement else {
        return Err(Refusal::internal("not an INSERT"));
    };
    let (table, context, mut effect) = (insert.table, &run.context, Effect::new(changes));
    for values in rows {
        let mut policy =
            build(run, table, None, insert.columns.iter().copied().zip(values).collect())?;
        let (key, mut row) = (policy.key(), vec![Value::Null; run.plan.layout.width]);
        match (effect.changes.after().get(&key), &insert.on_conflict) {
            (None, _) | (_, OnConflict::Refuse) => {}
            (_, OnConflict::Skip) => continue,
            _ if effect.changes.touched().contains(&key) => return Err(write::merged_twice()),
            (Some(old), OnConflict::Update(merge)) => {
                let [old_scan, excluded_scan] = merge.scans;
                fill(run, &mut row, old_scan, old);
                fill(run, &mut row, excluded_scan, &policy);
                if let Some(condition) = &merge.condition
                    && !condition.holds(context, &row)?
                {
                    continue;
                }
                let values = assigned(&merge.assignments, context, &row, |_| Value::Null)?;
                policy = build(run, table, Some(old), values)?;
                effect.changes.remove(key.name);
            }
        }
        if let Some(returning) = &insert.returning {
            fill(run, &mut row, returning.scan, &policy);
            effect.returned.push(output_row(&returning.outputs, context, &row)?);
        }
        effect.add(table, policy)?;
        effect.row_count += 1;
    }
    Ok(effect)
}

fn modified(
    run: &Run,
    modify: &Modify,
    changes: PolicyChanges,
    rows: impl Iterator<Item = Result<Row>>,
) -> Result<Effect> {
    let (table, kind, context) = (modify.table, kind_of(modify.table)?, &run.context);
    let (mut effect, mut seen) = (Effect::new(changes), BTreeSet::new());
    for row in rows {
        let mut row = row?;
        let name = modify.id.eval(context, &row)?.text()?.clone();
        // A row that FROM or USING matches twice is changed once.
        if !seen.insert(name.clone()) {
            continue;
        }
        effect.changes.remove(name.clone());
        if !modify.assignments.is_empty() {
            let old = effect.changes.before().get(&kind.key(name.clone())).cloned();
            let old = old.unwrap_or_else(|| policy::without_settings(kind, name));
            let values = assigned(&modify.assignments, context, &row, |_| Value::Null)?;
            let policy = build(run, table, Some(&old), values)?;
            fill(run, &mut row, 0, &policy);
            effect.add(table, policy)?;
        }
        if let Some(outputs) = &modify.returning {
            effect.returned.push(output_row(outputs, context, &row)?);
        }
        effect.row_count += 1;
    }
    Ok(effect)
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
    for &(column, slot) in &run.plan.layout.scans[scan].columns {
        row[slot] = values[column].clone();
    }
}
