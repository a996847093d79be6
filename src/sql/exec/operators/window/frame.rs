//! The frame: which rows of its partition a row's function sees.

use super::cursor::Place;
use crate::sql::expr::{Context, Expr, Row};
use crate::sql::plan::{FrameBound, FrameUnits, Window};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::{Value, Zone};

/// Each bound is a distance from the current row, negative before it. `None` is unbounded.
#[derive(Clone, Copy)]
pub struct Frame {
    scale: Scale,
    start: Option<i128>,
    end: Option<i128>,
}

/// What a distance counts.
#[derive(Clone, Copy)]
enum Scale {
    Rows,
    PeerGroups,
    /// Integers or microseconds of the sort key, as in `RANGE '1 hour' PRECEDING`.
    Measure {
        is_descending: bool,
    },
}

impl Frame {
    pub fn new(window: &Window, context: &Context, outer: &Row) -> Result<Self> {
        let has_offset = window.bounds.iter().any(|bound| {
            matches!(bound, FrameBound::Preceding(Some(_)) | FrameBound::Following(Some(_)))
        });
        let scale = match (window.units, &window.order[..]) {
            (FrameUnits::Rows, _) => Scale::Rows,
            (FrameUnits::Range, [key]) if has_offset => {
                Scale::Measure { is_descending: key.is_descending }
            }
            (FrameUnits::Range | FrameUnits::Groups, _) => Scale::PeerGroups,
        };
        let distance = |bound: &FrameBound| match bound {
            FrameBound::Preceding(None) | FrameBound::Following(None) => Ok(None),
            FrameBound::Preceding(Some(offset)) => amount(offset, context, outer).map(|n| Some(-n)),
            FrameBound::CurrentRow => Ok(Some(0)),
            FrameBound::Following(Some(offset)) => amount(offset, context, outer).map(Some),
        };
        Ok(Self { scale, start: distance(&window.bounds[0])?, end: distance(&window.bounds[1])? })
    }

    pub fn is_measured(&self) -> bool {
        matches!(self.scale, Scale::Measure { .. })
    }

    /// Whether rows can leave it, as well as enter.
    pub fn slides(&self) -> bool {
        self.start.is_some()
    }

    /// Whether `other`, of the same partition, comes before the frame of `current`.
    pub fn starts_after(&self, other: &Place, current: &Place) -> bool {
        self.start.is_some_and(|start| self.beyond(start, other, current) < 0)
    }

    /// Whether `other`, of the same partition, does not come after the frame of `current`.
    pub fn reaches(&self, other: &Place, current: &Place) -> bool {
        self.end.is_none_or(|end| self.beyond(end, other, current) <= 0)
    }

    /// Positive if `other` lies after the bound, zero on it, and negative before it.
    fn beyond(&self, bound: i128, other: &Place, current: &Place) -> i128 {
        let peer_groups = i128::from(other.peer_group - current.peer_group);
        match (self.scale, other.measure, current.measure) {
            (Scale::Rows, ..) => i128::from(other.row - current.row) - bound,
            (Scale::PeerGroups, ..) => peer_groups - bound,
            (Scale::Measure { is_descending }, Some(other), Some(current)) => {
                let distance = i128::from(other) - i128::from(current);
                if is_descending { -distance - bound } else { distance - bound }
            }
            // No offset leads to or from NULL or infinity, so only the order counts.
            (Scale::Measure { .. }, ..) => peer_groups,
        }
    }
}

fn amount(offset: &Expr, context: &Context, outer: &Row) -> Result<i128> {
    let amount = match offset.eval(context, outer)? {
        Value::Int(amount) => amount.into(),
        Value::Interval(span)
            if span.months == 0 && (span.days == 0 || context.settings.style.zone == Zone::UTC) =>
        {
            span.total_micros()
        }
        Value::Null => {
            let message = "frame offset must not be null";
            return Err(Refusal::new(SqlState::NULL_NOT_ALLOWED, message, "Give a number."));
        }
        _ => {
            let what = "a frame of calendar days or months";
            return Err(Refusal::unsupported(what, "Give it in hours."));
        }
    };
    if amount < 0 {
        let message = "frame offset must not be negative";
        return Err(Refusal::new(SqlState("22013"), message, "Give 0 or more."));
    }
    Ok(amount)
}
