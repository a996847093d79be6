//! Arithmetic on times and intervals.

use super::{Function, strict};
use crate::expr::Context;
use crate::job::Interval;
use crate::refusal::{Refusal, Result, SqlState};
use crate::value::text::spill;
use crate::value::{Type, Value};

const TIME: Type = Type::TIMESTAMPTZ;
const SPAN: Type = Type::INTERVAL;

pub static FUNCTIONS: &[Function] = &[
    strict("now", &[], TIME, |_, cx| Ok(cx.now.into())),
    strict("current_timestamp", &[], TIME, |_, cx| Ok(cx.now.into())),
    strict("transaction_timestamp", &[], TIME, |_, cx| Ok(cx.now.into())),
    strict("+", &[TIME, SPAN], TIME, |a, cx| shift(&a[0], a[1].interval()?, cx)),
    strict("+", &[SPAN, TIME], TIME, |a, cx| shift(&a[1], a[0].interval()?, cx)),
    strict("-", &[TIME, SPAN], TIME, |a, cx| shift(&a[0], negate(a[1].interval()?)?, cx)),
    strict("*", &[SPAN, Type::FLOAT8], SPAN, |a, _| scale(a[0].interval()?, a[1].float()?)),
    strict("*", &[Type::FLOAT8, SPAN], SPAN, |a, _| scale(a[1].interval()?, a[0].float()?)),
];

fn shift(time: &Value, by: Interval, context: &Context) -> Result<Value> {
    context.settings.zone.add(time.time()?, by).map(Value::Time)
}

fn negate(Interval { months, days, micros }: Interval) -> Result<Interval> {
    let negated = || {
        Some(Interval {
            months: months.checked_neg()?,
            days: days.checked_neg()?,
            micros: micros.checked_neg()?,
        })
    };
    negated().ok_or_else(|| {
        Refusal::new(
            SqlState::DATETIME_OVERFLOW,
            "interval out of range",
            "Use a shorter interval.",
        )
    })
}

fn scale(Interval { months, days, micros }: Interval, by: f64) -> Result<Value> {
    spill(f64::from(months) * by, f64::from(days) * by, micros as f64 * by).map(Value::Interval)
}
