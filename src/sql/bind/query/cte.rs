//! WITH. A query that it names is bound afresh at each mention, over the same snapshot.

use super::from::renamed;
use super::{BoundQuery, Output, refuse_locks};
use crate::sql::bind::scope::{Origin, ScopeColumn};
use crate::sql::bind::{Binder, names, refuse_clauses};
use crate::sql::expr::Expr;
use crate::sql::plan::{Operation, Relation};
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use crate::sql::value::{Coercion, Type};
use itertools::Itertools;
use sqlparser::ast::{self, SetExpr, SetOperator, SetQuantifier};
use std::cell::Cell;
use std::rc::Rc;

/// A common table expression: a name that WITH has defined.
#[derive(Clone)]
pub struct Cte {
    name: String,
    source: CteSource,
    /// How often it has been read.
    mentions: Rc<Cell<usize>>,
}

#[derive(Clone)]
enum CteSource {
    /// `depth` is how many queries were around its definition.
    Query { definition: Rc<ast::Cte>, is_recursive: bool, depth: usize },
    /// Within its own recursive step, it is the rows last found.
    Recent { id: usize, columns: Vec<(String, Type)> },
}

impl Binder {
    pub(in crate::sql::bind) fn with(&mut self, with: Option<&ast::With>) -> Result<()> {
        let Some(with) = with else { return Ok(()) };
        let definitions = with.cte_tables.iter();
        if let Some(name) =
            definitions.map(|definition| names::fold(&definition.alias.name)).duplicates().next()
        {
            let message = format!("WITH query name {} specified more than once", quoted(&name));
            return Err(Refusal::new(SqlState::DUPLICATE_ALIAS, message, "Rename one of them."));
        }
        for definition in &with.cte_tables {
            // One that is never read would not run, and its change would be lost in silence.
            let is_change = matches!(
                *definition.query.body,
                SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_)
            );
            refuse_clauses(
                &[(is_change, "a change inside WITH")],
                "Run the statements one after the other, in a transaction.",
            )?;
            let source = CteSource::Query {
                definition: Rc::new(definition.clone()),
                is_recursive: with.recursive,
                depth: self.levels.len(),
            };
            self.ctes.push(Cte {
                name: names::fold(&definition.alias.name),
                source,
                mentions: Rc::default(),
            });
        }
        Ok(())
    }

    /// Binds one mention of a WITH query. `None` if the name is not one.
    pub(super) fn cte(
        &mut self,
        name: &ast::ObjectName,
    ) -> Result<Option<(Relation, Vec<ScopeColumn>)>> {
        let [name] = names::idents(name)[..] else { return Ok(None) };
        let Some(index) = self.ctes.iter().rposition(|cte| cte.name == names::fold(name)) else {
            return Ok(None);
        };
        let Cte { source, mentions, .. } = self.ctes[index].clone();
        mentions.set(mentions.get() + 1);
        match source {
            CteSource::Recent { id, columns } => {
                let slots = columns.iter().map(|_| self.slot()).collect::<Result<Vec<_>>>()?;
                let named = |((name, ty), &slot)| ScopeColumn {
                    name,
                    origin: Origin::Value(Expr::column(slot, ty)),
                };
                let columns = columns.into_iter().zip(&slots).map(named).collect();
                Ok(Some((Relation::leaf(Operation::Recent { id, slots }), columns)))
            }
            CteSource::Query { definition, is_recursive, depth } => {
                let volatile_calls = self.volatile_calls;
                // The query sees only the names that were visible where it was defined.
                let hidden_ctes = self.ctes.split_off(index);
                let hidden_levels = self.levels.split_off(depth.min(self.levels.len()));
                let bound = if is_recursive {
                    self.recursive(&definition)
                } else {
                    self.query(&definition.query, false)
                };
                self.ctes.truncate(index);
                self.levels.truncate(depth);
                self.ctes.extend(hidden_ctes);
                self.levels.extend(hidden_levels);
                let (relation, columns) = self.materialize(bound?)?;
                let is_volatile = self.volatile_calls > volatile_calls;
                self.volatile_reads += usize::from(is_volatile);
                refuse_clauses(
                    &[(
                        is_volatile && mentions.get() > 1,
                        "reading a WITH query twice, if it calls random() or pgmq",
                    )],
                    "Read it once.",
                )?;
                Ok(Some((relation, renamed(columns, &definition.alias)?)))
            }
        }
    }

    /// Refuses a query that runs for each outer row, if it has read a volatile WITH query since
    /// the count was `volatile_reads`.
    pub(in crate::sql::bind) fn check_runs_once(
        &self,
        volatile_reads: usize,
        relation: &Relation,
        outputs: &[Expr],
    ) -> Result<()> {
        let is_repeated = self.volatile_reads > volatile_reads
            && !relation.outer_columns(outputs, &self.layout).is_empty();
        refuse_clauses(
            &[(is_repeated, "reading a WITH query that calls random() for each row")],
            "Join to it instead.",
        )
    }

    /// Binds `start UNION step`, in which `step` reads the rows last found. One that never mentions
    /// itself is a plain query.
    fn recursive(&mut self, definition: &ast::Cte) -> Result<BoundQuery> {
        let query = &definition.query;
        let (
            SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right },
            None,
            None,
            None,
        ) = (&*query.body, &query.order_by, &query.limit_clause, &query.fetch)
        else {
            return self.query(query, false);
        };
        refuse_locks(query)?;
        self.with(query.with.as_ref())?;
        let first = self.body(left)?;
        let (start, columns) = self.materialize(first)?;
        let columns = renamed(columns, &definition.alias)?
            .into_iter()
            .map(|named| Ok(Output { expr: self.read(&named)?, name: named.name }));
        let first = BoundQuery { relation: start, outputs: columns.collect::<Result<_>>()? };

        // A slot's number serves as an id that is unique in the statement.
        let id = self.slot()?;
        let mentions = Rc::<Cell<usize>>::default();
        let name = names::fold(&definition.alias.name);
        let columns =
            first.outputs.iter().map(|output| (output.name.clone(), output.expr.ty)).collect();
        self.ctes.push(Cte {
            name: name.clone(),
            source: CteSource::Recent { id, columns },
            mentions: mentions.clone(),
        });
        let mut step = self.body(right)?;
        let is_distinct = *set_quantifier != SetQuantifier::All;
        let reads = step
            .relation
            .operations()
            .filter(
                |operation| matches!(operation, Operation::Recent { id: read, .. } if *read == id),
            )
            .count();
        match (mentions.get(), reads) {
            (0, _) => return self.combine(first, SetOperator::Union, is_distinct, step),
            (1, 1) => {}
            _ => {
                let message = format!(
                    "recursive reference to query {} must appear once, and not within a subquery",
                    quoted(&name)
                );
                return Err(Refusal::new(SqlState("42P19"), message, "Join to it once in FROM."));
            }
        }
        for (output, model) in step.outputs.iter_mut().zip(&first.outputs) {
            output.expr = self.convert(output.expr.clone(), model.expr.ty, Coercion::Implicit)?;
        }
        let BoundQuery { relation, outputs } = self.append(vec![first, step], "UNION")?;
        let values = outputs.iter().map(|output| output.expr.clone()).collect();
        Ok(BoundQuery {
            relation: Relation {
                operation: Operation::Recurse { id, outputs: values, is_distinct },
                ..relation
            },
            outputs,
        })
    }
}
