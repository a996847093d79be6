//! One handing of a job to a worker, from the take to its end.

use super::{Epoch, Interval, Stamp, Timestamp};
use std::sync::Arc;
use std::time::Duration;

/// One connection. Unique until the server restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClientId(pub u64);

impl ClientId {
    /// The server itself. Connections count from 1.
    pub const SERVER: Self = Self(0);
}

/// The connection that a job was delivered to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Holder {
    /// The start of the server that the connection belongs to.
    pub boot: Epoch,
    pub client: ClientId,
}

/// What keeps a job with its worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tenure {
    /// The connection, for as long as it lasts.
    Held,
    /// A lease taken in an open transaction. Until that commits, it also ends with the connection.
    Provisional(Duration),
    /// A span of time, whatever happens to the connection or the server.
    Leased(Duration),
    /// As `Held`, but it is a loan, so neither its timeout nor its loss counts against the job.
    Lent,
    /// As `Provisional`, for a loan.
    LentProvisionally(Duration),
    /// As `Leased`, for a loan.
    LentFor(Duration),
}

impl Tenure {
    pub fn is_loan(self) -> bool {
        matches!(self, Self::Lent | Self::LentProvisionally(_) | Self::LentFor(_))
    }

    /// The same, as a loan.
    pub fn lent(self) -> Self {
        match self {
            Self::Held => Self::Lent,
            Self::Provisional(length) => Self::LentProvisionally(length),
            Self::Leased(length) => Self::LentFor(length),
            loan => loan,
        }
    }

    /// What it becomes when its transaction commits.
    pub fn confirmed(self) -> Self {
        match self {
            Self::Provisional(length) => Self::Leased(length),
            Self::LentProvisionally(length) => Self::LentFor(length),
            other => other,
        }
    }
}

/// Who has a job in flight, since when, and on what terms.
#[derive(Clone, Debug, PartialEq)]
pub struct Delivery {
    pub stamp: Stamp,
    pub holder: Holder,
    /// The holder, as people know it.
    pub worker: Arc<str>,
    pub tenure: Tenure,
    /// Whether it went to a listener, and so fills one of its prefetch places.
    pub pushed: bool,
    pub taken_at: Timestamp,
    /// The timeout and the lease both run from here.
    pub touched_at: Timestamp,
    /// Whether the job has been edited since, so that its worker has not seen all of it.
    pub is_outdated: bool,
    /// Whether a producer has added work to the job since, so that even an ack leaves it to run.
    pub has_new_work: bool,
}

/// Which limit a silent worker runs into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lapse {
    Timeout,
    Lease,
}

impl Delivery {
    pub fn is_leased(&self) -> bool {
        matches!(self.tenure, Tenure::Leased(_) | Tenure::LentFor(_))
    }

    /// When the delivery ends by itself, given the job's `timeout`, and why.
    pub fn deadline(&self, timeout: Option<Interval>) -> Option<(Timestamp, Lapse)> {
        let lease = match self.tenure {
            Tenure::Held | Tenure::Lent => None,
            Tenure::Provisional(length)
            | Tenure::Leased(length)
            | Tenure::LentProvisionally(length)
            | Tenure::LentFor(length) => Some((length, Lapse::Lease)),
        };
        let timeout = timeout.map(|timeout| (timeout.duration(), Lapse::Timeout));
        let (length, lapse) = timeout.into_iter().chain(lease).min()?;
        Some((self.touched_at.after(length), lapse))
    }
}
