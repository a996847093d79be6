//! What a round has to tell clients, and its shorter form in the log.
//!
//! A round's changes already say which jobs are delivered, so the log does not repeat those jobs in
//! its outputs. The leader shortens each output, and the client's node fills it in again.

use crate::queue::engine::{Event, Reply};
use crate::queue::job::Job;

/// One thing that a round tells one client.
#[derive(Clone)]
pub enum Output {
    /// To the request with this number. `None` means that an event will bring it.
    Reply(u64, Option<Reply>),
    Event(Event),
}

/// An [`Output`] as the log holds it, with each delivered job named by its stamp's counter.
pub enum Logged {
    Whole(Output),
    Pushed(u64),
    /// With the number of its request, unless that has waited.
    Taken(Option<u64>, Vec<u64>),
}

/// Tells a delivered job from every other of the same leadership.
pub fn counter(job: &Job) -> u64 {
    job.delivery().map_or(0, |delivery| delivery.stamp.counter)
}

impl Output {
    pub fn logged(&self) -> Logged {
        let taken =
            |number, jobs: &[Job]| Logged::Taken(number, jobs.iter().map(counter).collect());
        match self {
            Self::Reply(number, Some(Reply::Taken(jobs))) => taken(Some(*number), jobs),
            Self::Event(Event::Taken(jobs)) => taken(None, jobs),
            Self::Event(Event::Pushed(job)) => Logged::Pushed(counter(job)),
            output => Logged::Whole(output.clone()),
        }
    }
}

impl Logged {
    /// `delivered` gives the job with a counter. `None` if it lacks one.
    pub fn filled(self, mut delivered: impl FnMut(u64) -> Option<Job>) -> Option<Output> {
        Some(match self {
            Self::Whole(output) => output,
            Self::Pushed(job) => Output::Event(Event::Pushed(delivered(job)?.into())),
            Self::Taken(number, jobs) => {
                let jobs = jobs.into_iter().map(delivered).collect::<Option<_>>()?;
                match number {
                    Some(number) => Output::Reply(number, Some(Reply::Taken(jobs))),
                    None => Output::Event(Event::Taken(jobs)),
                }
            }
        })
    }
}
