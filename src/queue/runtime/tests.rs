//! What clients hear when the engine ends with their commands under way.

use super::driver::MAX_REQUESTS_PER_TURN;
use super::{Handle, Sender, now, start};
use crate::queue::Error;
use crate::queue::engine::{Command, Scope, Take};
use crate::queue::job::{ClientId, DatabaseId, Tenure};
use crate::queue::store::{self, Result};
use futures::FutureExt;
use std::path::Path;
use std::time::Duration;

fn engine(directory: &Path) -> (Handle, impl Future<Output = Result<()>> + use<>) {
    start(store::open(directory, now(), store::Options::TOOL).unwrap(), Duration::MAX, 0)
}

/// Gives why it was refused, if it was.
fn ask(engine: &Handle, id: u64, command: Command) -> impl Future<Output = Option<Error>> + use<> {
    let reply = Sender { id: ClientId(id), database: DatabaseId::DEFAULT, engine: engine.clone() }
        .ask(command);
    reply.map(std::result::Result::err)
}

#[tokio::test]
async fn a_stop_answers_what_it_has_handled_and_turns_away_the_rest() {
    let directory = tempfile::tempdir().unwrap();
    let (handle, driver) = engine(directory.path());
    let mut driver = std::pin::pin!(driver);
    tokio::select! {
        restored = handle.restored() => restored.unwrap(),
        ended = &mut driver => panic!("{ended:?}"),
    }
    let (scope, expected) = (Scope::default(), Default::default());
    let take = Take {
        scope,
        expected,
        limit: 1,
        room_bytes: 0,
        tenure: Tenure::Held,
        wait: true,
        durable: true,
    };
    let handled = ask(&handle, 1, Command::ReserveIds(1));
    let waiting = ask(&handle, 2, Command::Take(take));
    handle.stop();
    // More than one turn reads, so some are still in the inbox at the end.
    let clients = 3..2 * MAX_REQUESTS_PER_TURN as u64;
    let behind: Vec<_> = clients.map(|id| ask(&handle, id, Command::ReserveIds(1))).collect();
    driver.await.unwrap();

    assert_eq!((handled.await, waiting.await), (None, Some(Error::Stopped)));
    assert!(
        futures::future::join_all(behind)
            .await
            .iter()
            .all(|refusal| *refusal == Some(Error::Stopped))
    );
    assert_eq!(ask(&handle, 1, Command::ReserveIds(1)).await, Some(Error::Stopped));
}

#[tokio::test]
async fn an_engine_that_ends_without_a_stop_promises_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let (handle, driver) = engine(directory.path());
    let under_way = ask(&handle, 1, Command::ReserveIds(1));
    drop(driver);
    assert_eq!(under_way.await, Some(Error::OutcomeUnknown));
}

#[tokio::test]
async fn a_fault_that_is_met_during_a_stop_is_reported() {
    for requests_between in [0, 2 * MAX_REQUESTS_PER_TURN] {
        let directory = tempfile::tempdir().unwrap();
        let (handle, driver) = engine(directory.path());
        handle.stop();
        for _ in 0..requests_between {
            drop(ask(&handle, 1, Command::Holdings));
        }
        handle.fail(store::Fault::Damaged("a block".into()));
        assert!(matches!(driver.await, Err(store::Fault::Damaged(_))));
    }
}
