//! `to_char`, `to_timestamp` and `to_date`, which write and read by a template.
//!
//! A template for times, such as `YYYY-MM-DD`, is a row of patterns with plain text between them.
//! `template` splits it, and `write_time` and `read_time` walk the pieces. A template for numbers
//! has another grammar, which is in `number`. What is not supported is refused, never guessed at.

mod number;
mod read_time;
mod template;
mod write_time;

use super::{Function, strict};
use crate::sql::value::Type;

const TEXT: Type = Type::TEXT;

pub static FUNCTIONS: &[Function] = &[
    strict("to_char", &[Type::TIMESTAMPTZ, TEXT], TEXT, |a, cx| {
        write_time::timestamp(a[0].time()?, Some(&cx.settings.style.zone), a[1].text()?)
    }),
    strict("to_char", &[Type::TIMESTAMP, TEXT], TEXT, |a, _| {
        write_time::timestamp(a[0].time()?, None, a[1].text()?)
    }),
    strict("to_char", &[Type::INTERVAL, TEXT], TEXT, |a, _| {
        write_time::interval(a[0].interval()?, a[1].text()?)
    }),
    strict("to_char", &[Type::NUMERIC, TEXT], TEXT, |a, _| number::write(a, Type::NUMERIC)),
    strict("to_char", &[Type::INT4, TEXT], TEXT, |a, _| number::write(a, Type::INT4)),
    strict("to_char", &[Type::INT8, TEXT], TEXT, |a, _| number::write(a, Type::INT8)),
    strict("to_char", &[Type::FLOAT4, TEXT], TEXT, |a, _| number::write(a, Type::FLOAT4)),
    strict("to_char", &[Type::FLOAT8, TEXT], TEXT, |a, _| number::write(a, Type::FLOAT8)),
    strict("to_timestamp", &[TEXT, TEXT], Type::TIMESTAMPTZ, |a, cx| {
        read_time::timestamp(a[0].text()?, a[1].text()?, &cx.settings.style.zone)
    }),
    strict("to_date", &[TEXT, TEXT], Type::DATE, |a, _| {
        read_time::date(a[0].text()?, a[1].text()?)
    }),
];
