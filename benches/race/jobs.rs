//! What a job carries, and the check that each was delivered exactly once.
//!
//! A payload is JSON, such as `{"seq":41,"sent":125300,"pad":"kdpa…"}`. `seq` numbers a round's
//! jobs from 0, and `sent` is the time of the enqueue, in microseconds since the round began.

use crate::Result;
use std::fmt::Write;

const PAYLOAD_BYTES: usize = 256;

pub fn payload(number: u64, sent_micros: u64) -> String {
    const END: &str = "\"}";
    let mut payload = String::with_capacity(PAYLOAD_BYTES);
    // Writing to a string cannot fail.
    let _ = write!(payload, r#"{{"seq":{number},"sent":{sent_micros},"pad":""#);
    // Each letter is one of 16, drawn by xorshift, so that compression can at best halve them.
    let mut random = (number + 1).wrapping_mul(0x2545_F491_4F6C_DD1D);
    for _ in payload.len()..PAYLOAD_BYTES - END.len() {
        random ^= random << 7;
        random ^= random >> 9;
        payload.push(char::from(b'a' + (random % 16) as u8));
    }
    payload + END
}

/// `job` is a payload, or JSON that contains one.
pub fn number(job: &str) -> Result<u64> {
    Ok(json_value(job, "\"seq\"")?.parse()?)
}

pub fn sent_micros(job: &str) -> Result<u64> {
    Ok(json_value(job, "\"sent\"")?.parse()?)
}

/// The number or plain string after the first `quoted_key`. A whole parser would take CPU time
/// from the server.
pub fn json_value<'a>(json: &'a str, quoted_key: &str) -> Result<&'a str> {
    let value = json.split_once(quoted_key).and_then(|(_, rest)| {
        rest.trim_start_matches([':', ' ', '"']).split([',', '}', '"']).next()
    });
    value.ok_or_else(|| format!("a job has no {quoted_key}: {json}").into())
}

/// Fails unless `delivered` holds each number below `enqueued` once, and no other.
pub fn check_exactly_once(mut delivered: Vec<u64>, enqueued: u64) -> Result<()> {
    delivered.sort_unstable();
    if let Some(pair) = delivered.windows(2).find(|pair| pair[0] == pair[1]) {
        return Err(format!("job {} was delivered more than once", pair[0]).into());
    }
    if let Some(last) = delivered.last().filter(|&&last| last >= enqueued) {
        return Err(format!("job {last} was delivered but never enqueued").into());
    }
    match enqueued - delivered.len() as u64 {
        0 => Ok(()),
        lost => Err(format!("{lost} of {enqueued} jobs were never delivered").into()),
    }
}
