//! Predicate pushdown: moves each condition as near to its scan as it can go without changing the
//! answer.
//!
//! A condition stops above an operation that computes what it reads, or that limits, groups or
//! numbers rows. A volatile one never enters a join, where it would run for other rows.

use super::{Layout, Operation, Relation};
use crate::sql::expr::{Comparison, Expr, Kind};

impl Relation {
    /// Applies a WHERE clause.
    pub fn filtered(mut self, condition: &Expr, layout: &Layout) -> Self {
        let conjuncts = condition.conjuncts();
        self = self.connected_first(&conjuncts, layout);
        for conjunct in conjuncts {
            self.push_down(conjunct, layout);
        }
        self
    }

    /// Orders the tables of `FROM a, b, c` so that each has a condition in common with earlier
    /// ones.
    fn connected_first(mut self, conditions: &[Expr], layout: &Layout) -> Self {
        let mut rest = Vec::new();
        while matches!(&self.operation, Operation::Join { keeps_left: false, keeps_right: false, on } if on.is_empty())
            && !self.is_lateral(layout)
        {
            rest.insert(0, self.inputs.remove(1));
            self = self.inputs.remove(0);
        }
        while !rest.is_empty() {
            let joined = self.writes(layout);
            let is_connected = |table: &Self| {
                let own = table.writes(layout);
                conditions
                    .iter()
                    .any(|condition| condition.reads_any(&joined) && condition.reads_any(&own))
            };
            let next = rest.remove(rest.iter().position(is_connected).unwrap_or(0));
            self = self.joined(next, [false, false], None, layout);
        }
        self
    }

    /// Joins two relations. A part of `on` that reads only one side moves into that side, unless
    /// the join keeps that side's unmatched rows.
    pub fn joined(
        mut self,
        mut right: Self,
        [keeps_left, keeps_right]: [bool; 2],
        on: Option<&Expr>,
        layout: &Layout,
    ) -> Self {
        let (left_slots, right_slots) = (self.writes(layout), right.writes(layout));
        let mut kept = Vec::new();
        for conjunct in on.map(Expr::conjuncts).unwrap_or_default() {
            match (conjunct.reads_any(&left_slots), conjunct.reads_any(&right_slots)) {
                _ if conjunct.is_volatile() => kept.push(conjunct),
                (false, _) if !keeps_right => right.push_down(conjunct, layout),
                (_, false) if !keeps_left => self.push_down(conjunct, layout),
                _ => kept.push(conjunct),
            }
        }
        Self {
            operation: Operation::Join { keeps_left, keeps_right, on: kept },
            inputs: vec![self, right],
        }
    }

    fn push_down(&mut self, condition: Expr, layout: &Layout) {
        let reads = |input: &Self| condition.reads_any(&input.writes(layout));
        let reads_own = condition.reads_any(&self.operation.writes(layout).into_iter().collect());
        let side = match (&mut self.operation, &self.inputs[..]) {
            (Operation::Scan { filters, .. }, _) => return filters.push(condition),
            _ if condition.is_volatile() => None,
            (Operation::Join { keeps_right: false, .. }, [_, right]) if !reads(right) => Some(0),
            (Operation::Join { keeps_left: false, .. }, [left, _]) if !reads(left) => Some(1),
            (Operation::Join { keeps_left: false, keeps_right: false, on }, _) => {
                return on.push(condition);
            }
            // Conditions that end up in one place share a filter, where each can guard the others.
            (Operation::Filter(list), _) => {
                let input = &mut self.inputs[0];
                input.push_down(condition, layout);
                if let Operation::Filter(added) = &mut input.operation {
                    list.append(added);
                    self.inputs = std::mem::take(&mut input.inputs);
                }
                return;
            }
            (Operation::Sort(_) | Operation::Compute(_) | Operation::Expand { .. }, _)
                if !reads_own =>
            {
                Some(0)
            }
            _ => None,
        };
        match side {
            Some(side) => self.inputs[side].push_down(condition, layout),
            None => {
                *self = std::mem::replace(self, Self::one_row())
                    .then(Operation::Filter(vec![condition]))
            }
        }
    }
    /// Splits a join's conditions into pairs of a left and a right value that must be equal, and
    /// the rest.
    pub fn join_keys(&self, layout: &Layout) -> (Vec<[Expr; 2]>, Vec<Expr>) {
        let sides = [&self.inputs[0], &self.inputs[1]].map(|input| input.writes(layout));
        let reads = |expr: &Expr| [&sides[0], &sides[1]].map(|slots| expr.reads_any(slots));
        let (mut keys, mut rest) = (Vec::new(), Vec::new());
        for condition in self.operation.exprs() {
            match (&condition.kind, &condition.args[..]) {
                (Kind::Compare(Comparison::Equal), [a, b])
                    if [reads(a), reads(b)] == [[true, false], [false, true]] =>
                {
                    keys.push([a.clone(), b.clone()])
                }
                (Kind::Compare(Comparison::Equal), [a, b])
                    if [reads(a), reads(b)] == [[false, true], [true, false]] =>
                {
                    keys.push([b.clone(), a.clone()])
                }
                _ => rest.push(condition.clone()),
            }
        }
        (keys, rest)
    }
}
