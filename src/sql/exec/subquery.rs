//! Subqueries in expressions. Each runs once for each distinct outer value, while memory allows.

use super::encoding::encode;
use super::{Execution, Memory, Runner};
use crate::sql::expr::functions::check_size;
use crate::sql::expr::{Context, Subqueries, eval_all};
use crate::sql::plan::{Purpose, Subquery};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::Value;
use parking_lot::{Mutex, MutexGuard};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// Past this, the answers of correlated subqueries are forgotten.
const MAX_REMEMBERED_BYTES: usize = 8 << 20;

/// A key for each value of a row, or `None` for NULL.
type Tuple = Vec<Option<Vec<u8>>>;

enum Answer {
    Value(Value),
    Set { tuples: HashSet<Tuple>, has_null: bool, memory: Memory },
}

#[derive(Default)]
pub struct Answers(Mutex<Remembered>);

#[derive(Default)]
struct Remembered {
    answers: HashMap<(usize, Vec<u8>), Arc<Answer>>,
    correlated_bytes: usize,
}

impl Answers {
    fn lock(&self) -> MutexGuard<'_, Remembered> {
        self.0.lock()
    }

    fn remember(&self, key: (usize, Vec<u8>), answer: Arc<Answer>) {
        let mut remembered = self.lock();
        if remembered.correlated_bytes > MAX_REMEMBERED_BYTES {
            remembered.answers.retain(|(_, outer), _| outer.is_empty());
            remembered.correlated_bytes = 0;
        }
        if !key.1.is_empty() {
            remembered.correlated_bytes += 100
                + key.1.len()
                + match &*answer {
                    Answer::Value(value) => value.weight_bytes(),
                    Answer::Set { memory, .. } => memory.bytes(),
                };
        }
        remembered.answers.insert(key, answer);
    }
}

impl Subqueries for Execution {
    fn eval(
        self: Arc<Self>,
        index: usize,
        arguments: &[Value],
        row: &[Value],
        context: &Context,
    ) -> Result<Value> {
        let subquery = &self.layout.subqueries[index];
        let (tested, outer) = arguments.split_at(if subquery.purpose == Purpose::In {
            subquery.query.outputs.len()
        } else {
            0
        });
        let mut key = (index, Vec::new());
        if !outer.is_empty() {
            encode(&outer, &mut key.1)?;
        }
        let known = self.answers.lock().answers.get(&key).cloned();
        let answer = match known {
            Some(answer) => answer,
            None => {
                let runner = Runner {
                    execution: self.clone(),
                    context: context.clone(),
                    recent: imbl::OrdMap::new(),
                    part: None,
                };
                let answer = Arc::new(runner.answer(subquery, row)?);
                self.answers.remember(key, answer.clone());
                answer
            }
        };
        match &*answer {
            Answer::Value(value) => Ok(value.clone()),
            Answer::Set { tuples, has_null, .. } => {
                Ok(contains(tuples, *has_null, &tuple(tested, subquery)?).into())
            }
        }
    }
}

fn tuple(values: &[Value], subquery: &Subquery) -> Result<Tuple> {
    values
        .iter()
        .zip(&subquery.query.outputs)
        .map(|(value, output)| value.non_null().map(|value| value.key(output.ty)).transpose())
        .collect()
}

/// `None` if only a NULL keeps it from being known.
fn contains(tuples: &HashSet<Tuple>, has_null: bool, tested: &Tuple) -> Option<bool> {
    let is_whole = tested.iter().all(Option::is_some);
    if is_whole && tuples.contains(tested) {
        return Some(true);
    }
    let may_equal =
        |other: &Tuple| other.iter().zip(tested).all(|(a, b)| a.is_none() || b.is_none() || a == b);
    let is_unknown = if is_whole && (!has_null || tested.len() == 1) {
        has_null
    } else {
        tuples.iter().any(may_equal)
    };
    (!is_unknown).then_some(false)
}

impl Runner {
    fn answer(&self, subquery: &Subquery, outer: &[Value]) -> Result<Answer> {
        let outputs = &subquery.query.outputs;
        let rows = self.run(
            &subquery.query.relation,
            &outer.to_vec(),
            &outputs.iter().flat_map(|output| output.slots()).collect(),
        )?;
        let mut rows = rows.map(|row| eval_all(outputs, &self.context, &row?));
        let value = match subquery.purpose {
            Purpose::Exists => rows.next().transpose()?.is_some().into(),
            Purpose::Scalar => match (rows.next().transpose()?, rows.next().transpose()?) {
                (row, None) => row.into_iter().flatten().next().unwrap_or_default(),
                _ => {
                    let message = "more than one row returned by a subquery used as an expression";
                    return Err(Refusal::new(
                        SqlState::CARDINALITY_VIOLATION,
                        message,
                        "Add LIMIT 1, or use an aggregate.",
                    ));
                }
            },
            Purpose::Array => {
                let (mut items, mut bytes) = (Vec::new(), 0);
                for row in rows {
                    items.extend(row?);
                    bytes += items.last().map_or(0, Value::weight_bytes);
                    check_size(bytes)?;
                }
                items.into()
            }
            Purpose::In => {
                let (mut tuples, memory) = (HashSet::new(), self.memory());
                for row in rows {
                    let tuple = tuple(&row?, subquery)?;
                    let bytes = tuple.iter().flatten().map(|key| key.len() + 80).sum();
                    if tuples.insert(tuple) {
                        memory.grow(bytes)?;
                    }
                }
                return Ok(Answer::Set {
                    has_null: tuples.iter().flatten().any(Option::is_none),
                    tuples,
                    memory,
                });
            }
        };
        Ok(Answer::Value(value))
    }
}
