//! Where a job stands.

/// The `status` column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Pending,
    Scheduled,
    Ready,
    InFlight,
    Retrying,
    Completed,
    Dead,
    Cancelled,
}

impl Status {
    pub const ALL: [Self; 8] = [
        Self::Pending,
        Self::Scheduled,
        Self::Ready,
        Self::InFlight,
        Self::Retrying,
        Self::Completed,
        Self::Dead,
        Self::Cancelled,
    ];

    pub const UNFINISHED: [Self; 5] =
        [Self::Pending, Self::Scheduled, Self::Ready, Self::InFlight, Self::Retrying];

    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Scheduled => "scheduled",
            Self::Ready => "ready",
            Self::InFlight => "in_flight",
            Self::Retrying => "retrying",
            Self::Completed => "completed",
            Self::Dead => "dead",
            Self::Cancelled => "cancelled",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|status| status.name() == name)
    }

    pub fn outcome(self) -> Option<Outcome> {
        Outcome::ALL.into_iter().find(|outcome| outcome.status() == self)
    }
}

/// How a job finished. The numbers are part of the store's keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Outcome {
    Completed = 0,
    Dead = 1,
    Cancelled = 2,
}

impl Outcome {
    pub const ALL: [Self; 3] = [Self::Completed, Self::Dead, Self::Cancelled];

    pub fn status(self) -> Status {
        match self {
            Self::Completed => Status::Completed,
            Self::Dead => Status::Dead,
            Self::Cancelled => Status::Cancelled,
        }
    }
}
