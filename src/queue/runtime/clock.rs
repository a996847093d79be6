//! The one place where the time of day is read.

use crate::queue::job::Timestamp;

/// The time of day. It can jump either way.
pub fn now() -> Timestamp {
    Timestamp(jiff::Timestamp::now().as_microsecond())
}
