//! A jsonb number, which is a numeric. Working on its digits as text takes linear time.

use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::order::{write_integer_key, write_text_key};

/// The limits of PostgreSQL's numeric.
const MAX_WHOLE_DIGITS: i64 = 131_072;
const MAX_SCALE: i64 = 16_383;
const MAX_EXPONENT: u32 = (1 << 30) - 2;

struct Decimal {
    is_negative: bool,
    /// Without zeros at either end, so zero has none.
    digits: String,
    /// How many digits come before the decimal point: 2 for 12.5, and -1 for 0.05.
    point: i64,
    /// How many are shown after it.
    scale: i64,
}

fn overflow() -> Refusal {
    let hint = "Write so long a number as a JSON string, or read the value as json.";
    Refusal::new(SqlState::NUMERIC_OUT_OF_RANGE, "value overflows numeric format", hint)
}

impl Decimal {
    fn read(number: &str) -> Result<Self> {
        let unsigned = number.trim_start_matches('-');
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let exponent = exponent.parse::<i32>().ok().filter(|e| e.unsigned_abs() <= MAX_EXPONENT);
        let exponent = i64::from(exponent.ok_or_else(overflow)?);
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole, fraction].concat();
        let significant = all.trim_start_matches('0');
        let scale = fraction.len() as i64 - exponent;
        let point = if significant.is_empty() { 0 } else { significant.len() as i64 - scale };
        if point > MAX_WHOLE_DIGITS || scale > MAX_SCALE {
            return Err(overflow());
        }
        Ok(Self {
            is_negative: number.starts_with('-') && !significant.is_empty(),
            digits: significant.trim_end_matches('0').to_owned(),
            point,
            scale: scale.max(0),
        })
    }

    fn digit(&self, place: i64) -> char {
        let found = usize::try_from(place).ok().and_then(|at| self.digits.as_bytes().get(at));
        found.map_or('0', |&byte| char::from(byte))
    }
}

/// Writes the number as a numeric is printed, with no exponent: `1.50e1` is `15.0`.
pub fn write(number: &str, out: &mut String) -> Result<()> {
    let is_plain = !number.contains(['e', 'E']) && !number.starts_with("-0");
    if is_plain && number.len() as i64 <= MAX_SCALE {
        out.push_str(number);
        return Ok(());
    }
    let decimal = Decimal::read(number)?;
    if decimal.is_negative {
        out.push('-');
    }
    if decimal.point <= 0 {
        out.push('0');
    }
    out.extend((0..decimal.point).map(|place| decimal.digit(place)));
    if decimal.scale > 0 {
        out.push('.');
        out.extend((0..decimal.scale).map(|place| decimal.digit(decimal.point + place)));
    }
    Ok(())
}

/// Appends bytes that sort as the number does: its sign, its `point`, and its digits.
pub fn write_key(number: &str, out: &mut Vec<u8>) -> Result<()> {
    let decimal = Decimal::read(number)?;
    if decimal.digits.is_empty() {
        out.push(1);
        return Ok(());
    }
    out.push(if decimal.is_negative { 0 } else { 2 });
    let start = out.len();
    write_integer_key(decimal.point, out);
    write_text_key(&decimal.digits, out);
    if decimal.is_negative {
        for byte in &mut out[start..] {
            *byte = !*byte;
        }
    }
    Ok(())
}
