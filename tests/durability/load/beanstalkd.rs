//! The load's clients of beanstalkd's protocol. They share their jobs with the SQL clients.
//!
//! That protocol has no receipts, so each reservation is given one here.

use super::Load;
use crate::history::{Answer, Class, Verb, Work};
use crate::support::Beanstalk;
use std::io::Result;
use std::net::SocketAddr;

const CLIENTS: usize = 3;
/// Beyond any skew of a clock, so that only a connection's end takes a job away.
const TTR_SECONDS: u32 = 1_000_000_000;

impl Load {
    /// Returns when the server has gone.
    pub(super) async fn run_beanstalkd(&self, address: SocketAddr) {
        let client = async |_| while self.beanstalkd_session(address).await.is_ok() {};
        futures::future::join_all((0..CLIENTS).map(client)).await;
    }

    /// Ends without a goodbye, perhaps while it holds jobs.
    async fn beanstalkd_session(&self, address: SocketAddr) -> Result<()> {
        let session = self.history.borrow_mut().connect();
        let (mut client, mut held) = (Beanstalk::try_connect(address).await?, Vec::new());
        for _ in 0..self.below(200) {
            match self.below(8) {
                0..2 => self.put(&mut client).await?,
                choice if choice < 4 || held.is_empty() => {
                    let asked = self.now();
                    let reply = client.try_ask("reserve-with-timeout 0").await?;
                    self.history.borrow_mut().note_alive(session, asked);
                    let Some(job) = reply.strip_prefix("RESERVED ") else {
                        assert!(["TIMED_OUT", "OUT_OF_MEMORY"].contains(&&*reply), "{reply}");
                        continue;
                    };
                    let (id, body) = job.split_once(' ').unwrap();
                    let body: serde_json::Value = serde_json::from_str(body).unwrap();
                    let job = (body["name"].as_u64().unwrap(), id.parse().unwrap());
                    let receipt = format!("reservation {asked}");
                    let mut history = self.history.borrow_mut();
                    history.receive(asked, Some(session), job, receipt.clone(), Work::default());
                    held.push((job, receipt));
                }
                _ => {
                    let (job, receipt) = held.swap_remove(self.below(held.len()));
                    let verb = [Verb::Ack, Verb::Ack, Verb::Release, Verb::Touch][self.below(4)];
                    self.settle(&mut client, job, receipt.clone(), verb).await?;
                    held.extend((verb == Verb::Touch).then_some((job, receipt)));
                }
            }
        }
        Ok(())
    }

    async fn put(&self, client: &mut Beanstalk) -> Result<()> {
        let (number, request) = self.history.borrow_mut().send(&[Class::Plain], None, true);
        let name = request.jobs[0].0;
        let body = format!(r#"{{"name": {name}, "padding": "{}"}}"#, self.padding(name));
        let reply =
            client.try_ask(&format!("put 0 0 {TTR_SECONDS} {}\r\n{body}", body.len())).await?;
        let (answer, ids) = match reply.split_once(' ') {
            Some(("INSERTED", id)) => (Answer::Confirmed, vec![id.parse().unwrap()]),
            _ if ["JOB_TOO_BIG", "OUT_OF_MEMORY"].contains(&&*reply) => (Answer::Refused, vec![]),
            _ => panic!("{reply}"),
        };
        self.history.borrow_mut().hear(number, answer, ids);
        Ok(())
    }

    async fn settle(
        &self,
        client: &mut Beanstalk,
        (name, id): (u64, u64),
        receipt: String,
        verb: Verb,
    ) -> Result<()> {
        let (command, confirmation) = match verb {
            Verb::Ack => {
                self.deletes.borrow_mut().insert(name, receipt.clone());
                (format!("delete {id}"), "DELETED")
            }
            Verb::Release => (format!("release {id} 0 0"), "RELEASED"),
            _ => (format!("touch {id}"), "TOUCHED"),
        };
        let (number, _) = self.history.borrow_mut().send(&[], Some((receipt, verb)), true);
        // Nothing in the load takes a job from a client that is still connected.
        assert_eq!(client.try_ask(&command).await?, confirmation, "{command}");
        self.history.borrow_mut().hear(number, Answer::Confirmed, Vec::new());
        Ok(())
    }
}
