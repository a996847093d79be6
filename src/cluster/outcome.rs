//! What a round has to tell clients, and its shorter form in the log.

use crate::engine::{Event, Reply};
use crate::job::Job;

#[derive(Clone)]
pub enum Outcome {
    /// To the request with this number. `None` means that an event will bring it.
    Reply(u64, Option<Reply>),
    Event(Event),
}

/// A delivered job is named by its stamp's counter. Its client's node has the rest.
pub enum Logged {
    Whole(Outcome),
    Pushed {
        job: u64,
        by_name: bool,
    },
    /// With the number of its request, unless that has waited.
    Taken(Option<u64>, Vec<u64>),
}

pub fn counter(job: &Job) -> u64 {
    job.delivery().map_or(0, |delivery| delivery.stamp.counter)
}

impl Outcome {
    pub fn logged(&self) -> Logged {
        let taken =
            |number, jobs: &[Job]| Logged::Taken(number, jobs.iter().map(counter).collect());
        match self {
            Self::Reply(number, Some(Reply::Taken(jobs))) => taken(Some(*number), jobs),
            Self::Event(Event::Taken(jobs)) => taken(None, jobs),
            Self::Event(Event::Pushed { job, by_name }) => {
                Logged::Pushed { job: counter(job), by_name: *by_name }
            }
            outcome => Logged::Whole(outcome.clone()),
        }
    }
}

impl Logged {
    /// `None` if a job is not to be had.
    pub fn filled(self, mut delivered: impl FnMut(u64) -> Option<Job>) -> Option<Outcome> {
        Some(match self {
            Self::Whole(outcome) => outcome,
            Self::Pushed { job, by_name } => {
                Outcome::Event(Event::Pushed { job: delivered(job)?.into(), by_name })
            }
            Self::Taken(number, jobs) => {
                let jobs = jobs.into_iter().map(delivered).collect::<Option<_>>()?;
                match number {
                    Some(number) => Outcome::Reply(number, Some(Reply::Taken(jobs))),
                    None => Outcome::Event(Event::Taken(jobs)),
                }
            }
        })
    }
}
