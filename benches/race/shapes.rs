//! The three shapes of load.

use std::time::Duration;

#[derive(Clone, Copy)]
pub struct Shape {
    pub name: &'static str,
    pub producers: usize,
    pub jobs_per_request: usize,
    pub workers: usize,
    /// The most jobs that a worker holds unacknowledged.
    pub prefetch: usize,
    /// How long a producer rests after each request. Without a pause it runs flat out.
    pub pause: Option<Duration>,
}

impl Shape {
    pub const ALL: [Self; 3] = [Self::BULK, Self::SINGLE, Self::IDLE];

    /// Large requests, so that the cost of each job decides the speed.
    const BULK: Self = Self {
        name: "bulk",
        producers: 4,
        jobs_per_request: 100,
        workers: 4,
        prefetch: 200,
        pause: None,
    };

    /// One job at a time, so that the cost of each round trip decides the speed.
    const SINGLE: Self = Self {
        name: "single",
        producers: 16,
        jobs_per_request: 1,
        workers: 32,
        prefetch: 1,
        pause: None,
    };

    /// A trickle of jobs, each of which finds the workers waiting.
    const IDLE: Self =
        Self { name: "idle", producers: 1, pause: Some(Duration::from_millis(3)), ..Self::SINGLE };

    /// With a pause the rate is the producer's choice, and only latency tells servers apart.
    pub fn measures_latency(self) -> bool {
        self.pause.is_some()
    }
}
