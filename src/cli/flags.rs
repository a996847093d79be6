//! Parsers of flags' values. Each error says what to give instead.

use crate::sql::value::text::parse_interval;
use std::time::Duration;

/// A flag's duration is written as it would be in SQL.
pub fn duration(text: &str) -> Result<Duration, String> {
    let span = parse_interval(text).ok().filter(|span| span.total_micros() >= 0);
    span.map(|span| span.duration())
        .ok_or_else(|| "give a duration such as 30s, 90min, 24h or 7d".into())
}

/// As in PostgreSQL, MB and GB count in 1,024s.
pub fn bytes_in(text: &str) -> Option<usize> {
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let shift = match unit.trim().to_ascii_lowercase().as_str() {
        "kib" | "kb" => 10,
        "mib" | "mb" => 20,
        "gib" | "gb" => 30,
        "tib" | "tb" => 40,
        _ => return None,
    };
    number.parse::<usize>().ok()?.checked_mul(1 << shift)
}

pub fn size(text: &str) -> Result<usize, String> {
    let bytes = bytes_in(text).filter(|&bytes| bytes >= 8 << 20);
    bytes.ok_or_else(|| "give 8MiB or more, such as 512MiB or 2GiB".into())
}

pub fn memory(text: &str) -> Result<usize, String> {
    let bytes = size(text).ok().filter(|&bytes| bytes >= 32 << 20);
    bytes.ok_or_else(|| "give 32MiB or more, such as 512MiB or 2GiB".into())
}

/// The kernel's own settings count whole seconds, up to about nine hours.
pub fn peer_timeout(text: &str) -> Result<Duration, String> {
    let timeout = duration(text)?;
    if (1..=8 * 3600).contains(&timeout.as_secs()) {
        Ok(timeout)
    } else {
        Err("give from 1s to 8h".into())
    }
}

pub fn address(text: &str) -> Result<String, String> {
    match text.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => Ok(text.into()),
        _ => {
            Err("give HOST:PORT, such as 127.0.0.1:7432, or 0.0.0.0:7432 for every network".into())
        }
    }
}

pub fn optional_address(text: &str) -> Result<String, String> {
    if text.is_empty() { Ok(String::new()) } else { address(text) }
}
