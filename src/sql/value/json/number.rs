//! A jsonb number, which is a numeric. Working on its digits as text takes linear time.

use crate::sql::value::order::{write_integer_key, write_text_key};

/// The limits of PostgreSQL's numeric.
const MAX_WHOLE_DIGITS: i64 = 131_072;
const MAX_SCALE: i64 = 16_383;
/// Larger exponents count as this one, which leaves room to add a length to it.
const MAX_EXPONENT: i64 = 1 << 62;

struct Decimal {
    is_negative: bool,
    /// Without zeros at either end, so zero has none.
    digits: String,
    /// How many digits come before the decimal point: 2 for 12.5, and -1 for 0.05.
    point: i64,
    /// How many are shown after it.
    scale: i64,
}

impl Decimal {
    fn read(number: &str) -> Self {
        let unsigned = number.trim_start_matches('-');
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let largest = if exponent.starts_with('-') { -MAX_EXPONENT } else { MAX_EXPONENT };
        let exponent = exponent.parse().unwrap_or(largest).clamp(-MAX_EXPONENT, MAX_EXPONENT);
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole, fraction].concat();
        let significant = all.trim_start_matches('0');
        let scale = fraction.len() as i64 - exponent;
        let point = if significant.is_empty() { 0 } else { significant.len() as i64 - scale };
        Self {
            is_negative: number.starts_with('-') && !significant.is_empty(),
            digits: significant.trim_end_matches('0').to_owned(),
            point,
            scale: scale.max(0),
        }
    }

    fn digit(&self, place: i64) -> char {
        let found = usize::try_from(place).ok().and_then(|at| self.digits.as_bytes().get(at));
        found.map_or('0', |&byte| char::from(byte))
    }
}

/// Writes the number as a numeric is printed, with no exponent: `1.50e1` is `15.0`. One that no
/// numeric can hold stays as it was written.
pub fn write(number: &str, out: &mut String) {
    let is_plain = !number.contains(['e', 'E']) && !number.starts_with("-0");
    if is_plain && number.len() as i64 <= MAX_SCALE {
        out.push_str(number);
        return;
    }
    let decimal = Decimal::read(number);
    if decimal.point > MAX_WHOLE_DIGITS || decimal.scale > MAX_SCALE {
        out.push_str(number);
        return;
    }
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
}

/// Appends bytes that sort as the number does: its sign, its `point`, and its digits.
pub fn write_key(number: &str, out: &mut Vec<u8>) {
    let decimal = Decimal::read(number);
    if decimal.digits.is_empty() {
        out.push(1);
        return;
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
}
