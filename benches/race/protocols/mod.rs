//! A producer and a worker for each kind of server.
//!
//! They are written on bare sockets, so that the race compares servers and not client libraries.
//! Each sends a batch in one write, and acknowledges all the jobs that it holds together.

mod beanstalkd;
mod postgres;
mod postgres_wire;
mod redis;
mod socket;

pub use socket::Sockets;

use crate::Result;
use crate::shapes::Shape;
use socket::Socket;

pub trait Producer: Send {
    /// Returns once the server has confirmed every job.
    fn enqueue(&mut self, payloads: &[String]) -> Result<()>;
}

/// Called as each job arrives, with text that contains its payload.
pub type OnJob<'a> = &'a mut dyn FnMut(&str) -> Result<()>;

pub trait Worker: Send {
    /// Waits for jobs, passes each to `on_job`, and returns once the server has confirmed their
    /// acknowledgement. A worker that has to poll may return without any.
    fn take_and_ack(&mut self, on_job: OnJob) -> Result<()>;
}

#[derive(Clone, Copy)]
pub enum Protocol {
    /// The Postgres wire protocol, with jobs pushed to the workers.
    Jobwire,
    /// The Postgres wire protocol, with workers that poll a table.
    Postgres,
    Redis,
    Beanstalkd,
}

impl Protocol {
    /// Fails while the server is still starting.
    pub fn create_queue(self, port: u16) -> Result<()> {
        let socket = Sockets::new(port).open()?;
        match self {
            Self::Postgres => postgres::create_table(socket),
            Self::Redis => redis::create_stream(socket),
            Self::Jobwire | Self::Beanstalkd => Ok(()),
        }
    }

    pub fn producer(self, socket: Socket, shape: Shape, sync: bool) -> Result<Box<dyn Producer>> {
        Ok(match self {
            Self::Jobwire | Self::Postgres => {
                Box::new(postgres::Inserter::new(socket, shape.jobs_per_request, sync)?)
            }
            Self::Redis => Box::new(redis::StreamWriter(socket)),
            Self::Beanstalkd => Box::new(beanstalkd::Putter(socket)),
        })
    }

    pub fn worker(self, socket: Socket, shape: Shape, sync: bool) -> Result<Box<dyn Worker>> {
        Ok(match self {
            Self::Jobwire => Box::new(postgres::Listener::new(socket, shape.prefetch, sync)?),
            Self::Postgres => Box::new(postgres::Poller::new(socket, shape.prefetch, sync)?),
            Self::Redis => Box::new(redis::GroupReader::new(socket, shape.prefetch)),
            Self::Beanstalkd => Box::new(beanstalkd::Reserver::new(socket, shape.prefetch)),
        })
    }
}
