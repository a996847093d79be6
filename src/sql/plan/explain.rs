//! The steps of `EXPLAIN`, named as PostgreSQL names its nodes wherever it has the like.

use super::{Layout, Lookup, Operation, Query, Relation};
use itertools::Itertools;

/// One step of a plan, and the steps that it reads.
#[derive(serde::Serialize)]
pub struct Step {
    #[serde(rename = "Node Type")]
    pub title: String,
    #[serde(rename = "Plans", skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<Step>,
}

impl Step {
    pub fn lines(&self, depth: usize, lines: &mut Vec<String>) {
        let arrow = if depth > 0 { "->  " } else { "" };
        let indent = (depth * 6).saturating_sub(4);
        lines.push(format!("{:indent$}{arrow}{}", "", self.title));
        for input in &self.inputs {
            input.lines(depth + 1, lines);
        }
    }
}

impl Query {
    pub fn explain(&self, layout: &Layout) -> Step {
        let mut step = self.relation.explain(layout);
        for (index, subquery) in layout.subqueries.iter().enumerate() {
            let Query { relation, outputs } = &subquery.query;
            let kind = if relation.outer_columns(outputs, layout).is_empty() {
                "InitPlan"
            } else {
                "SubPlan"
            };
            step.inputs.push(Step {
                title: format!("{kind} {}", index + 1),
                inputs: vec![relation.explain(layout)],
            });
        }
        step
    }
}

impl Relation {
    fn explain(&self, layout: &Layout) -> Step {
        Step {
            title: self.title(layout),
            inputs: self.inputs.iter().map(|input| input.explain(layout)).collect(),
        }
    }

    fn title(&self, layout: &Layout) -> String {
        match &self.operation {
            Operation::Scan { index, filters } => {
                let scan = &layout.scans[*index];
                let mut keys = filters
                    .iter()
                    .filter_map(|filter| match scan.lookup(filter)? {
                        Lookup::Equal { column, .. } | Lookup::Bound { column, .. } => Some(column),
                        Lookup::Status => Some("status"),
                    })
                    .unique()
                    .collect_vec();
                keys.extend(scan.order.as_ref().map(|_| "first rows"));
                match scan.source.name() {
                    name if scan.count_slot.is_some() => format!("Counter Scan on {name}"),
                    name if keys.is_empty() => format!("Seq Scan on {name}"),
                    name => format!("Index Scan on {name} ({})", keys.join(", ")),
                }
            }
            Operation::Join { keeps_left, keeps_right, .. } => {
                let side = match (*keeps_left, *keeps_right) {
                    (false, false) => "",
                    (false, true) => " Right",
                    (true, false) => " Left",
                    (true, true) => " Full",
                };
                let is_hashed = !self.is_lateral(layout) && !self.join_keys(layout).0.is_empty();
                format!("{}{side} Join", if is_hashed { "Hash" } else { "Nested Loop" })
            }
            Operation::Group(group) => {
                if group.keys.is_empty() { "Aggregate" } else { "HashAggregate" }.into()
            }
            Operation::Window(window) => format!("WindowAgg ({})", window.call.function.name),
            Operation::Values { slots, .. } => {
                if slots.is_empty() { "Result" } else { "Values Scan" }.into()
            }
            Operation::Filter(_) => "Filter".into(),
            Operation::Compute(_) => "Result".into(),
            Operation::Expand { .. } => "ProjectSet".into(),
            Operation::Sort(_) => "Sort".into(),
            Operation::Unique(_) => "Unique".into(),
            Operation::Limit { .. } => "Limit".into(),
            Operation::Append => "Append".into(),
            Operation::Recurse { .. } => "Recursive Union".into(),
            Operation::Recent { .. } => "WorkTable Scan".into(),
        }
    }
}
