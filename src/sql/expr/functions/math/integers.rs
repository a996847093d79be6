//! Integers. Every width is computed in 64 bits, and then checked against its type.

use super::{division_by_zero, zero_step};
use crate::sql::expr::functions::{Function, Values, set, strict};
use crate::sql::refusal::Result;
use crate::sql::value::{Type, Value};

/// `$native` is the Rust type of the same width, and `$shifted` the one that C shifts it in.
macro_rules! operators {
    ($ty:expr, $native:ty, $shifted:ty) => {
        &[
            strict("+", &[$ty, $ty], $ty, |a, _| $ty.integer(a[0].int()?.checked_add(a[1].int()?))),
            strict("-", &[$ty, $ty], $ty, |a, _| $ty.integer(a[0].int()?.checked_sub(a[1].int()?))),
            strict("*", &[$ty, $ty], $ty, |a, _| $ty.integer(a[0].int()?.checked_mul(a[1].int()?))),
            strict("/", &[$ty, $ty], $ty, |a, _| $ty.integer(a[0].int()?.checked_div(divisor(a)?))),
            strict("%", &[$ty, $ty], $ty, |a, _| remainder(a)),
            strict("mod", &[$ty, $ty], $ty, |a, _| remainder(a)),
            strict("+", &[$ty], $ty, |a, _| Ok(a[0].clone())),
            strict("-", &[$ty], $ty, |a, _| $ty.integer(a[0].int()?.checked_neg())),
            strict("abs", &[$ty], $ty, |a, _| $ty.integer(a[0].int()?.checked_abs())),
            strict("~", &[$ty], $ty, |a, _| Ok(Value::Int(!a[0].int()?))),
            strict("&", &[$ty, $ty], $ty, |a, _| Ok(Value::Int(a[0].int()? & a[1].int()?))),
            strict("|", &[$ty, $ty], $ty, |a, _| Ok(Value::Int(a[0].int()? | a[1].int()?))),
            strict("#", &[$ty, $ty], $ty, |a, _| Ok(Value::Int(a[0].int()? ^ a[1].int()?))),
            strict("<<", &[$ty, Type::INT4], $ty, |a, _| {
                let bits = (a[0].int()? as $shifted).wrapping_shl(a[1].int()? as u32);
                Ok(Value::Int(i64::from(bits as $native)))
            }),
            strict(">>", &[$ty, Type::INT4], $ty, |a, _| {
                let bits = (a[0].int()? as $shifted).wrapping_shr(a[1].int()? as u32);
                Ok(Value::Int(i64::from(bits as $native)))
            }),
        ]
    };
}

pub static INT2: &[Function] = operators!(Type::INT2, i16, i32);
pub static INT4: &[Function] = operators!(Type::INT4, i32, i32);
pub static INT8: &[Function] = operators!(Type::INT8, i64, i64);

pub static FUNCTIONS: &[Function] = &[
    set("generate_series", &[Type::INT4; 2], Type::INT4, |a, _| series(a)),
    set("generate_series", &[Type::INT4; 3], Type::INT4, |a, _| series(a)),
    set("generate_series", &[Type::INT8; 2], Type::INT8, |a, _| series(a)),
    set("generate_series", &[Type::INT8; 3], Type::INT8, |a, _| series(a)),
];

fn divisor(a: &[Value]) -> Result<i64> {
    match a[1].int()? {
        0 => Err(division_by_zero()),
        divisor => Ok(divisor),
    }
}

fn remainder(a: &[Value]) -> Result<Value> {
    Ok(Value::Int(a[0].int()?.wrapping_rem(divisor(a)?)))
}

fn series(a: &[Value]) -> Result<Values> {
    let (start, stop, step) = (a[0].int()?, a[1].int()?, a.get(2).map_or(Ok(1), Value::int)?);
    if step == 0 {
        return Err(zero_step());
    }
    let numbers = std::iter::successors(Some(start), move |number| number.checked_add(step))
        .take_while(move |&number| if step > 0 { number <= stop } else { number >= stop });
    Ok(Box::new(numbers.map(|number| Ok(Value::Int(number)))))
}
