//! Variances, correlations, percentiles and modes. Each reads its rows once, and holds only a few.

use super::aggregates::{Arguments, Ordered, to_numeric};
use super::datetime::{add_intervals, multiply_interval, subtract_intervals};
use super::math::{divide_numeric, sqrt_numeric};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::{Type, Value};
use bigdecimal::BigDecimal;
use itertools::Itertools;
use std::collections::BTreeMap;

/// With `is_root`, the standard deviation.
///
/// Integers and numerics are summed exactly, so the textbook formula loses nothing:
/// `(n * sum(x * x) - sum(x) * sum(x)) / (n * degrees of freedom)`.
pub fn variance(rows: Arguments<'_>, is_sample: bool, is_root: bool) -> Result<Value> {
    let mut values = rows.flatten_ok().filter_ok(|value| !value.is_null()).peekable();
    if matches!(values.peek(), Some(Ok(Value::Float(_)))) {
        let variance = float_variance(&mut values, is_sample)?;
        return Ok(if is_root { variance.map(f64::sqrt) } else { variance }.into());
    }
    let (mut count, mut scale) = (0_i64, 0);
    let (mut sum, mut squares) = (BigDecimal::from(0), BigDecimal::from(0));
    for value in values {
        let value = to_numeric(&value?)?;
        count += 1;
        scale = scale.max(2 * value.fractional_digit_count());
        squares += &value * &value;
        sum += value;
    }
    let freedom = count - i64::from(is_sample);
    if freedom < 1 {
        return Ok(Value::Null);
    }
    let spread = squares * count - &sum * &sum;
    if spread <= 0 {
        return Ok(BigDecimal::from(0).into());
    }
    let divisor = BigDecimal::from(count) * freedom;
    let variance = divide_numeric(&spread.with_scale(scale), &divisor)?;
    if is_root {
        return Ok(sqrt_numeric(&variance, variance.fractional_digit_count()).into());
    }
    Ok(variance.into())
}

/// Youngs and Cramer's method, which keeps its precision when the mean is large.
fn float_variance(values: Ordered<'_>, is_sample: bool) -> Result<Option<f64>> {
    let (mut seen, mut sum, mut squares) = (0.0, 0.0, 0.0);
    for value in values {
        let value = value?.float()?;
        seen += 1.0;
        sum += value;
        let deviation = value * seen - sum;
        if seen > 1.0 {
            squares += deviation * deviation / (seen * (seen - 1.0));
            if squares.is_infinite() && value.is_finite() {
                return Err(Type::FLOAT8.out_of_range());
            }
        } else if !value.is_finite() {
            squares = f64::NAN;
        }
    }
    let freedom = if is_sample { seen - 1.0 } else { seen };
    Ok((freedom >= 1.0).then(|| squares / freedom))
}

/// Pearson's coefficient, summed as in [`float_variance`]. NULL if either side never varies.
pub fn correlation(rows: Arguments<'_>) -> Result<Value> {
    let (mut seen, mut sum_x, mut sum_y) = (0.0, 0.0, 0.0);
    let (mut xx, mut yy, mut xy) = (0.0, 0.0, 0.0_f64);
    for row in rows {
        let [Value::Float(y), Value::Float(x)] = row?[..] else { continue };
        seen += 1.0;
        sum_x += x;
        sum_y += y;
        if seen > 1.0 {
            let (dx, dy) = (x * seen - sum_x, y * seen - sum_y);
            let scale = 1.0 / (seen * (seen - 1.0));
            xx += dx * dx * scale;
            yy += dy * dy * scale;
            xy += dx * dy * scale;
        }
    }
    Ok((xx != 0.0 && yy != 0.0).then(|| xy / f64::sqrt(xx * yy)).into())
}

/// Interpolates between the two nearest values.
pub fn percentile_cont(
    wanted: &Value,
    count: usize,
    values: Ordered<'_>,
    _: Type,
) -> Result<Value> {
    percentiles(wanted, count, values, |fraction| fraction * (count - 1) as f64)
}

/// The first value that has at least the fraction of all at or below it.
pub fn percentile_disc(
    wanted: &Value,
    count: usize,
    values: Ordered<'_>,
    _: Type,
) -> Result<Value> {
    percentiles(wanted, count, values, |fraction| (fraction * count as f64).ceil().max(1.0) - 1.0)
}

/// `wanted` is a fraction or an array of them. `position` says where one lies, from 0 to
/// `count - 1`.
///
/// The values can be read only once, so the ranks on either side of each position are gathered in
/// one pass. The median of four values lies at 1.5, and needs ranks 1 and 2.
fn percentiles(
    wanted: &Value,
    count: usize,
    values: Ordered<'_>,
    position: impl Fn(f64) -> f64,
) -> Result<Value> {
    if count == 0 {
        check_fraction(wanted)?;
        return Ok(Value::Null);
    }
    let fractions = match wanted {
        Value::Array(fractions) => fractions,
        fraction => std::slice::from_ref(fraction),
    };
    let positions: Vec<Option<f64>> = fractions
        .iter()
        .map(|fraction| check_fraction(fraction).map(|fraction| fraction.map(&position)))
        .try_collect()?;
    let ranks = positions.iter().flatten().flat_map(|at| [at.floor() as usize, at.ceil() as usize]);

    let mut found = BTreeMap::new();
    let mut read = 0;
    for rank in ranks.sorted().dedup() {
        for skipped in (&mut *values).take(rank - read) {
            skipped?;
        }
        found.insert(rank, values.next().transpose()?.unwrap_or_default());
        read = rank + 1;
    }
    let mut results = positions.iter().map(|position| match position {
        Some(at) => {
            interpolate(&found[&(at.floor() as usize)], &found[&(at.ceil() as usize)], at.fract())
        }
        None => Ok(Value::Null),
    });
    match wanted {
        Value::Array(_) => results.collect::<Result<Vec<_>>>().map(Value::from),
        _ => results.next().unwrap_or(Ok(Value::Null)),
    }
}

fn check_fraction(fraction: &Value) -> Result<Option<f64>> {
    let Value::Float(fraction) = *fraction else { return Ok(None) };
    if !(0.0..=1.0).contains(&fraction) {
        let message = format!("percentile value {fraction} is not between 0 and 1");
        let hint = "The 95th percentile is 0.95.";
        return Err(Refusal::new(SqlState::NUMERIC_OUT_OF_RANGE, message, hint));
    }
    Ok(Some(fraction))
}

fn interpolate(low: &Value, high: &Value, share: f64) -> Result<Value> {
    if share == 0.0 {
        return Ok(low.clone());
    }
    if let (Value::Interval(low), Value::Interval(high)) = (low, high) {
        let step = multiply_interval(subtract_intervals(*high, *low)?, share)?;
        return Ok(add_intervals(step, *low)?.into());
    }
    Ok((low.float()? + share * (high.float()? - low.float()?)).into())
}

/// The commonest value, and of several, the first.
pub fn mode(_: &Value, _: usize, values: Ordered<'_>, ty: Type) -> Result<Value> {
    let (mut best, mut best_count) = (Value::Null, 0_u64);
    let (mut current, mut count) = (Value::Null, 0);
    for value in values {
        let value = value?;
        if count == 0 || value.compare(&current, ty)?.is_ne() {
            (current, count) = (value, 0);
        }
        count += 1;
        if count > best_count {
            (best, best_count) = (current.clone(), count);
        }
    }
    Ok(best)
}
