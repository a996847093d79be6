//! The lines of `EXPLAIN`.

use super::{Layout, Lookup, Operation, Query, Relation};
use itertools::Itertools;

impl Query {
    pub fn explain(&self, title: Option<&str>, layout: &Layout) -> Vec<String> {
        let mut lines = Vec::from_iter(title.map(String::from));
        self.relation.explain(lines.len(), layout, &mut lines);
        for (index, subquery) in layout.subqueries.iter().enumerate() {
            let is_correlated =
                !subquery.query.relation.outer_columns(&subquery.query.outputs, layout).is_empty();
            lines.push(format!(
                "{} {}",
                if is_correlated { "SubPlan" } else { "InitPlan" },
                index + 1
            ));
            subquery.query.relation.explain(1, layout, &mut lines);
        }
        lines
    }
}

impl Relation {
    fn explain(&self, depth: usize, layout: &Layout, lines: &mut Vec<String>) {
        let arrow = if depth > 0 { "->  " } else { "" };
        lines.push(format!(
            "{:indent$}{arrow}{}",
            "",
            self.title(layout),
            indent = (depth * 6).saturating_sub(4)
        ));
        self.inputs.iter().for_each(|input| input.explain(depth + 1, layout, lines));
    }

    fn title(&self, layout: &Layout) -> String {
        match &self.operation {
            Operation::Scan { index, filters } => {
                let scan = &layout.scans[*index];
                let mut keys = filters
                    .iter()
                    .filter_map(|filter| match scan.lookup(filter)? {
                        Lookup::Equal { column, .. } => Some(column),
                        Lookup::IdBound { .. } => Some("id"),
                        Lookup::Status => Some("status"),
                    })
                    .unique()
                    .collect_vec();
                // Only unfinished jobs are indexed by type.
                keys.retain(|key| {
                    *key != "type"
                        || filters
                            .iter()
                            .any(|filter| matches!(scan.lookup(filter), Some(Lookup::Status)))
                });
                match scan.source.name() {
                    name if scan.count_slot.is_some() => format!("Counter Scan on {name}"),
                    name if keys.is_empty() => format!("Seq Scan on {name}"),
                    name => format!("Index Scan on {name} ({})", keys.join(", ")),
                }
            }
            Operation::Join { keeps_left, keeps_right, .. } => {
                let side = [["", " Right"], [" Left", " Full"]][usize::from(*keeps_left)]
                    [usize::from(*keeps_right)];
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
