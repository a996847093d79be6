//! The text by which a worker names one delivery, such as `42-6b3f1c20-1f`.

use super::JobId;
use serde::{Deserialize, Serialize};
use std::fmt;

/// One start of a server. Each is greater than the last, and on disk before it is used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Epoch(pub u64);

/// Tells a delivery from every other, without a write per take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub epoch: Epoch,
    pub counter: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub id: JobId,
    pub stamp: Stamp,
}

impl Receipt {
    pub fn parse(text: &str) -> Option<Self> {
        let (id, rest) = text.split_once('-')?;
        let (epoch, counter) = rest.split_once('-')?;
        // An epoch counts from the Unix time, so it has at least eight digits. A date has not.
        if epoch.len() < 8 || text.contains('+') {
            return None;
        }
        let epoch = Epoch(u64::from_str_radix(epoch, 16).ok()?);
        let counter = u64::from_str_radix(counter, 16).ok()?;
        Some(Self { id: JobId(id.parse().ok()?), stamp: Stamp { epoch, counter } })
    }
}

impl fmt::Display for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:08x}-{:x}", self.id, self.stamp.epoch.0, self.stamp.counter)
    }
}
