//! The text by which a worker names one delivery, such as `42-6b3f1c20-1f`.
//!
//! The parts are the job's id, and in hexadecimal the epoch and the counter of the delivery's
//! stamp.

use super::{JobId, MICROS_PER_SECOND, Timestamp};
use std::fmt;

/// One start of a server. Each is greater than the last, and on disk before it is used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Epoch(pub u64);

impl Epoch {
    /// A cluster never restarts as a whole, so its holders all have this one.
    pub const CLUSTER: Self = Self(0);

    /// Going by the time keeps a receipt of a wiped directory from naming a job of its replacement.
    pub fn at(now: Timestamp) -> Self {
        Self(u64::try_from(now.0 / MICROS_PER_SECOND).unwrap_or(0))
    }
}

/// Tells a delivery from every other, without a write per take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub epoch: Epoch,
    pub counter: u64,
}

/// Names one delivery of one job. The next delivery of the job has another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub id: JobId,
    pub stamp: Stamp,
}

/// Unlike `from_str_radix`, it accepts no sign.
fn number<const RADIX: u32>(digits: &[u8]) -> Option<u64> {
    let add = |sum: u64, &digit: &u8| {
        sum.checked_mul(RADIX.into())?.checked_add(char::from(digit).to_digit(RADIX)?.into())
    };
    if digits.is_empty() { None } else { digits.iter().try_fold(0, add) }
}

impl Receipt {
    /// For a settlement that needs none. It names no delivery.
    pub fn any(id: JobId) -> Self {
        Self { id, stamp: Stamp { epoch: Epoch(0), counter: 0 } }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.as_bytes().splitn(3, |&byte| byte == b'-');
        let (id, epoch, counter) = (parts.next()?, parts.next()?, parts.next()?);
        // An epoch counts from the Unix time, so it has at least eight digits. A date has not.
        if epoch.len() < 8 {
            return None;
        }
        let stamp = Stamp { epoch: Epoch(number::<16>(epoch)?), counter: number::<16>(counter)? };
        Some(Self { id: JobId(number::<10>(id)?), stamp })
    }

    /// Gives `out` its text in parts. `write!` would take several times as long.
    pub fn write<E>(self, mut out: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        out(itoa::Buffer::new().format(self.id.0).as_bytes())?;
        // Filled from the end, with room for two dashes and two numbers of 16 digits.
        let mut text = [b'-'; 34];
        let mut start = text.len();
        for (mut number, least_digits) in [(self.stamp.counter, 1), (self.stamp.epoch.0, 8)] {
            let end = start;
            while number > 0 || end - start < least_digits {
                start -= 1;
                text[start] = b"0123456789abcdef"[number as usize % 16];
                number /= 16;
            }
            start -= 1;
        }
        out(&text[start..])
    }
}

impl fmt::Display for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(|part| f.write_str(str::from_utf8(part).map_err(|_| fmt::Error)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_receipt_reads_back_from_its_text() {
        for (number, text) in [
            (0, "0-00000000-0"),
            (31, "31-0000001f-1f"),
            (u64::MAX, "18446744073709551615-ffffffffffffffff-ffffffffffffffff"),
        ] {
            let receipt = Receipt {
                id: JobId(number),
                stamp: Stamp { epoch: Epoch(number), counter: number },
            };
            assert_eq!((receipt.to_string(), Receipt::parse(text)), (text.into(), Some(receipt)));
        }
    }
}
