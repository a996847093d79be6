//! Subqueries in expressions: scalar ones, `EXISTS`, `ARRAY(...)` and `IN`.
//!
//! A subquery is correlated if it reads columns of the outer row. Answers are cached under the
//! values of those columns, so an uncorrelated subquery need not run again for each row, and a
//! correlated one runs once for each distinct outer value, while memory allows. If it is also
//! volatile, the binder adds `random()` to those values, so that it runs for each row.
//!
//! The cache is not locked while a subquery runs, since that may evaluate another.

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

/// Past this, the answers of correlated subqueries are all evicted.
const MAX_CACHED_BYTES: usize = 8 << 20;
/// Roughly what an entry of the cache takes, besides its key and its answer.
const ENTRY_BYTES: usize = 100;
/// The same for one value of a tuple, besides its key.
const TUPLE_VALUE_BYTES: usize = 80;

/// A key for each value of a row, or `None` for NULL.
type Tuple = Vec<Option<Vec<u8>>>;

enum Answer {
    Value(Value),
    /// The rows that an `IN` searches.
    Set {
        tuples: HashSet<Tuple>,
        has_null: bool,
        memory: Memory,
    },
}

/// The cached answers of one statement's subqueries.
#[derive(Default)]
pub struct Answers(Mutex<Cache>);

#[derive(Default)]
struct Cache {
    /// By the subquery's index and its encoded outer values, which are empty if it is uncorrelated.
    answers: HashMap<(usize, Vec<u8>), Arc<Answer>>,
    correlated_bytes: usize,
}

impl Answers {
    fn lock(&self) -> MutexGuard<'_, Cache> {
        self.0.lock()
    }

    /// Gives the answer that counts. Another part of a split scan may have been quicker.
    fn insert(&self, key: (usize, Vec<u8>), answer: Arc<Answer>) -> Arc<Answer> {
        let mut cache = self.lock();
        if let Some(first) = cache.answers.get(&key) {
            return first.clone();
        }
        if cache.correlated_bytes > MAX_CACHED_BYTES {
            cache.answers.retain(|(_, outer), _| outer.is_empty());
            cache.correlated_bytes = 0;
        }
        if !key.1.is_empty() {
            let answer_bytes = match &*answer {
                Answer::Value(value) => value.weight_bytes(),
                Answer::Set { memory, .. } => memory.bytes(),
            };
            cache.correlated_bytes += ENTRY_BYTES + key.1.len() + answer_bytes;
        }
        cache.answers.insert(key, answer.clone());
        answer
    }
}

impl Subqueries for Execution {
    fn check_alive(&self) -> Result<()> {
        if self.is_abandoned.load(std::sync::atomic::Ordering::Relaxed) {
            let message = "the query was abandoned";
            return Err(Refusal::new(SqlState::QUERY_CANCELED, message, "Run it again."));
        }
        Ok(())
    }

    fn eval(
        self: Arc<Self>,
        index: usize,
        arguments: &[Value],
        row: &[Value],
        context: &Context,
    ) -> Result<Value> {
        let subquery = &self.layout.subqueries[index];
        let tested_count =
            if subquery.purpose == Purpose::In { subquery.query.outputs.len() } else { 0 };
        let (tested, outer) = arguments.split_at(tested_count);
        let mut key = (index, Vec::new());
        if !outer.is_empty() {
            encode(&outer, &mut key.1)?;
        }
        let cached = self.answers.lock().answers.get(&key).cloned();
        let answer = match cached {
            Some(answer) => answer,
            None => {
                let runner = Runner {
                    execution: self.clone(),
                    context: context.clone(),
                    recent: imbl::OrdMap::new(),
                    part: None,
                };
                self.answers.insert(key, Arc::new(runner.answer(subquery, row)?))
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

/// `IN`, in three-valued logic: `None` if only a NULL keeps the answer from being known.
///
/// `(1, NULL) IN ((1, 2))` is unknown, but `(1, NULL) IN ((3, 2))` is false whatever the NULL
/// stands for. So where a NULL is involved, the tuples may have to be tried one by one.
fn contains(tuples: &HashSet<Tuple>, has_null: bool, tested: &Tuple) -> Option<bool> {
    let is_all_known = tested.iter().all(Option::is_some);
    if is_all_known && tuples.contains(tested) {
        return Some(true);
    }
    let may_equal =
        |other: &Tuple| other.iter().zip(tested).all(|(a, b)| a.is_none() || b.is_none() || a == b);
    let is_unknown = if is_all_known && (!has_null || tested.len() == 1) {
        has_null
    } else {
        tuples.iter().any(may_equal)
    };
    if is_unknown { None } else { Some(false) }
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
                let mut items = Vec::new();
                let mut bytes = 0;
                for row in rows {
                    items.extend(row?);
                    bytes += items.last().map_or(0, Value::weight_bytes);
                    check_size(bytes)?;
                }
                items.into()
            }
            Purpose::In => {
                let mut tuples = HashSet::new();
                let memory = self.memory();
                for row in rows {
                    let tuple = tuple(&row?, subquery)?;
                    let bytes =
                        tuple.iter().flatten().map(|key| key.len() + TUPLE_VALUE_BYTES).sum();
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
