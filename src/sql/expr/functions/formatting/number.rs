//! `to_char` for numbers: digits with group marks and a point, a sign at either end, text around.

use crate::sql::refusal::{Refusal, Result, quoted};
use crate::sql::value::{Type, Value};
use bigdecimal::{BigDecimal, RoundingMode};

const MAX_TEMPLATE_BYTES: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
enum Sign {
    /// A minus or a space, just before the digits.
    Plain,
    /// `S`, which shows a plus too.
    Before,
    After,
    /// `MI`, which keeps its column.
    MinusFirst,
    MinusLast,
}

/// A template such as `FM9,990.00`, in its parts. A `9` is a digit or a blank, and a `0` a digit.
struct Template {
    is_unpadded: bool,
    prefix: String,
    sign: Sign,
    /// Of `9`, `0`, `,` and `G`.
    whole: String,
    /// Of `9` and `0`.
    fraction: String,
    suffix: String,
}

/// Takes one of the words from the front, and says whether it did.
fn take(rest: &mut &str, any_of: &[&str]) -> bool {
    let text = *rest;
    let Some(after) = any_of.iter().find_map(|word| text.strip_prefix(*word)) else { return false };
    *rest = after;
    true
}

fn take_run(rest: &mut &str, belongs: impl Fn(char) -> bool) -> String {
    let (run, after) = rest.split_at(rest.find(|c: char| !belongs(c)).unwrap_or(rest.len()));
    *rest = after;
    run.to_owned()
}

/// Symbols and quoted text, which are written as they are.
fn take_text(rest: &mut &str) -> String {
    let mut text = String::new();
    loop {
        text.push_str(&take_run(rest, |c| !c.is_ascii_alphanumeric() && !".,\"\\".contains(c)));
        let all = *rest;
        let quote = all.strip_prefix('"').and_then(|inside| inside.split_once('"'));
        let Some((inside, after)) = quote.filter(|quote| !quote.0.contains('\\')) else {
            return text;
        };
        text.push_str(inside);
        *rest = after;
    }
}

impl Template {
    fn parse(mut text: &str) -> Option<Self> {
        if text.len() > MAX_TEMPLATE_BYTES {
            return None;
        }
        let rest = &mut text;
        let mut is_unpadded = take(rest, &["FM", "fm"]);
        let prefix = take_text(rest);
        is_unpadded |= take(rest, &["FM", "fm"]);
        let take_sign = |rest: &mut &str, s: Sign, mi: Sign| {
            let sign = take(rest, &["S", "s"]).then_some(s);
            sign.or_else(|| take(rest, &["MI", "mi"]).then_some(mi))
        };
        let leading = take_sign(rest, Sign::Before, Sign::MinusFirst);
        let whole = take_run(rest, |c| "90,Gg".contains(c)).to_ascii_uppercase();
        let has_point = take(rest, &[".", "D", "d"]);
        let fraction = take_run(rest, |c| "90".contains(c));
        let sign = leading.or_else(|| take_sign(rest, Sign::After, Sign::MinusLast));
        let sign = sign.unwrap_or(Sign::Plain);
        let suffix = take_text(rest);
        is_unpadded |= take(rest, &["FM", "fm"]);
        // PostgreSQL's answers for the other shapes follow no rule worth having.
        let is_regular = rest.is_empty()
            && whole.starts_with(['9', '0'])
            && whole.ends_with(['9', '0'])
            && has_point != fraction.is_empty()
            && !(is_unpadded && has_point && sign == Sign::After);
        is_regular.then_some(Self { is_unpadded, prefix, sign, whole, fraction, suffix })
    }

    /// `whole` has no leading zeros, or is `0`. `fraction` is as long as the template's.
    fn fill(&self, is_negative: bool, whole: &str, fraction: &str) -> String {
        let places = self.whole.matches(['9', '0']).count();
        let (whole, fraction) = if whole.len() > places {
            ("#".repeat(places), "#".repeat(fraction.len()))
        } else {
            (whole.to_owned(), fraction.to_owned())
        };
        let required = self.fraction.trim_end_matches('9').len();
        let needed = fraction.trim_end_matches('0').len().max(required);
        let shown = if self.is_unpadded { &fraction[..needed] } else { &fraction[..] };
        // 0.5 is written as .5, unless a `0` asks for the zero.
        let whole = if whole == "0" && !shown.is_empty() { "" } else { whole.as_str() };

        let blank = if self.is_unpadded { "" } else { " " };
        let mut padding = String::new();
        let mut digits = String::new();
        // How many of the template's places lie to the right of `mark`.
        let mut left = places;
        for mark in self.whole.chars() {
            let is_digit = mark.is_ascii_digit();
            left -= usize::from(is_digit);
            if is_digit && left < whole.len() {
                digits.push(char::from(whole.as_bytes()[whole.len() - 1 - left]));
            } else if digits.is_empty() && mark != '0' {
                padding.push_str(blank);
            } else {
                digits.push(if is_digit { '0' } else { ',' });
            }
        }
        let point = if fraction.is_empty() { "" } else { "." };
        let sign = match self.sign {
            _ if is_negative => "-",
            Sign::Before | Sign::After => "+",
            _ => blank,
        };
        let (first, before, after) = match self.sign {
            Sign::MinusFirst => (sign, "", ""),
            Sign::Plain | Sign::Before => ("", sign, ""),
            Sign::After | Sign::MinusLast => ("", "", sign),
        };
        let Self { prefix, suffix, .. } = self;
        format!("{prefix}{first}{padding}{before}{digits}{point}{shown}{after}{suffix}")
    }
}

pub fn write(arguments: &[Value], ty: Type) -> Result<Value> {
    let text: &str = arguments[1].text()?;
    if text.is_empty() {
        return Ok(text.into());
    }
    let template = Template::parse(text).ok_or_else(|| {
        let hint = "Use 9, 0, the point, the comma, D, G, S, MI and FM, as in 'FM9,990.00'.";
        Refusal::unsupported(format!("the number template {}", quoted(text)), hint)
    })?;
    let scale = template.fraction.len();
    let scaled = match &arguments[0] {
        Value::Float(number) => scale_float(*number, scale, ty)?,
        Value::Int(number) => scale_exact(&BigDecimal::from(*number), scale),
        other => scale_exact(other.numeric()?, scale),
    };
    let digits = format!("{:0>width$}", scaled.trim_start_matches('-'), width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    Ok(template.fill(scaled.starts_with('-'), whole, fraction).into())
}

/// The number rounded to `scale` places, with its sign and without its point.
fn scale_exact(number: &BigDecimal, scale: usize) -> String {
    let rounded = number.with_scale_round(scale as i64, RoundingMode::HalfUp);
    rounded.into_bigint_and_exponent().0.to_string()
}

/// The same, but a float that rounds to zero keeps its sign.
fn scale_float(number: f64, scale: usize, ty: Type) -> Result<String> {
    let precision = if ty == Type::FLOAT4 { 6 } else { 15 };
    let whole_digits = format!("{:.0}", number.abs()).len();
    if !number.is_finite() || (scale > 0 && whole_digits + scale > precision) {
        let what = format!("to_char() of more digits than this {ty} has");
        return Err(Refusal::unsupported(what, "Ask for fewer decimals, or cast it to numeric."));
    }
    Ok(format!("{number:.scale$}").replace('.', ""))
}
