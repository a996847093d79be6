//! The one place where the time of day is read.

use crate::queue::job::Timestamp;

pub fn now() -> Timestamp {
    Timestamp(jiff::Timestamp::now().as_microsecond())
}
