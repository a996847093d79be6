//! Numbers and times, as people read them.

use itertools::Itertools;
use jiff::Timestamp;
use maud::{Markup, html};

/// With its thousands set apart.
pub fn count(number: i64) -> String {
    let digits = number.unsigned_abs().to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    format!("{}{}", if number < 0 { "-" } else { "" }, groups.format(","))
}

/// As in `1 job` and `2,500 jobs`.
pub fn plural(number: i64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// To about three digits, as in `12.5k`.
pub fn short(number: f64) -> String {
    let (number, unit) = match number.abs() {
        999_500.0.. => (number / 1e6, "M"),
        999.5.. => (number / 1e3, "k"),
        _ => (number, ""),
    };
    let decimals = match number.abs() {
        100.0.. => return format!("{number:.0}{unit}"),
        1.0.. => 1,
        _ => 2,
    };
    format!("{}{unit}", format!("{number:.decimals$}").trim_end_matches('0').trim_end_matches('.'))
}

pub fn duration(seconds: f64) -> String {
    let (amount, unit) = match seconds {
        ..0.0005 => (0.0, "s"),
        ..0.9995 => (seconds * 1e3, "ms"),
        ..60.0 => (seconds, "s"),
        ..5400.0 => (seconds / 60.0, "min"),
        ..172_800.0 => (seconds / 3600.0, "h"),
        _ => (seconds / 86_400.0, "days"),
    };
    format!(
        "{} {unit}",
        short(if amount >= 10.0 || unit == "ms" { amount.round() } else { amount })
    )
}

pub fn seconds_between(from: Timestamp, to: Timestamp) -> f64 {
    to.duration_since(from).as_secs_f64()
}

pub fn utc(at: Timestamp) -> String {
    at.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

/// As in `3 min ago` or `in 2 h`, with the exact time on hover.
pub fn relative(at: Option<Timestamp>, now: Timestamp) -> Markup {
    let Some(at) = at else { return html! { span.muted { "–" } } };
    // Whole units, so that it does not change at every glance.
    let rough = |seconds: f64| {
        let unit =
            [86_400.0, 3600.0, 60.0].into_iter().find(|unit| seconds >= unit * 2.0).unwrap_or(1.0);
        if unit == 1.0 {
            format!("{seconds:.0} s")
        } else {
            duration((seconds / unit).round() * unit)
        }
    };
    let text = match seconds_between(at, now) {
        -1.0..1.0 => "just now".into(),
        past @ 1.0.. => format!("{} ago", rough(past)),
        future => format!("in {}", rough(-future)),
    };
    html! { time datetime=(format!("{at:.0}")) title=(utc(at)) { (text) } }
}

/// How long it has been since a time, if there is one.
pub fn age(since: Option<Timestamp>, now: Timestamp) -> Markup {
    html! { @if let Some(at) = since { (duration(seconds_between(at, now).round())) } @else { span.muted { "–" } } }
}

/// The start of a text, with a mark if there is more.
pub fn cut(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_lengths_of_time_read_plainly() {
        assert_eq!([0, 999, 1000, -1_234_567].map(count), ["0", "999", "1,000", "-1,234,567"]);
        let shorts = [0.0, 0.25, 10.0, 100.0, 999.6, 12_540.0, 2e6].map(short);
        assert_eq!(shorts, ["0", "0.25", "10", "100", "1k", "12.5k", "2M"]);
        let durations = [-3.0, 0.0123, 2.54, 90.0, 7200.0, 864_000.0].map(duration);
        assert_eq!(durations, ["0 s", "12 ms", "2.5 s", "1.5 min", "2 h", "10 days"]);
    }
}
