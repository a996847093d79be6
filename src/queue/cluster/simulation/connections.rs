//! A connection between two nodes, over a slow link.

use crate::queue::cluster::peers::PeerConnection;
use crate::queue::cluster::peers::{Frames, TcpListener};
use crate::queue::cluster::{Call, Security};
use crate::queue::format;
use std::time::Duration;

const HEARTBEAT: Duration = Duration::from_millis(150);

/// Answers each call with the numbers of its connection and of the call. The third answer is late.
async fn answer() -> turmoil::Result {
    let (listener, mut calls) = (TcpListener::bind("0.0.0.0:7500").await?, 0_u32);
    for connection in 1_u32.. {
        let Ok(mut frames) = Frames::greet(Box::new(listener.accept().await?.0)).await else {
            continue;
        };
        while frames.receive().await.is_ok() {
            calls += 1;
            if calls == 3 {
                tokio::time::sleep(3 * HEARTBEAT).await;
            }
            let _ = frames.send(&format::encode(&Ok::<_, String>((connection, calls)))).await;
        }
    }
    Ok(())
}

#[test]
fn a_call_that_is_given_up_leaves_its_connection_to_the_next() {
    // A call fits into a heartbeat, but a handshake and a call do not.
    let latency = Duration::from_millis(60);
    let mut sim =
        turmoil::Builder::new().min_message_latency(latency).max_message_latency(latency).build();
    sim.host("callee", answer);
    sim.client("caller", async {
        let (mut connection, mut heard) =
            (PeerConnection::new(&Security::new(None)?, "callee:7500", None), vec![]);
        for _ in 0..14 {
            heard.extend(connection.call::<(u32, u32)>(&Call::Hello, HEARTBEAT).await.ok());
            tokio::time::sleep(HEARTBEAT).await;
        }
        // No call gets the answer to an earlier one.
        assert_eq!(heard[..3], [(1, 2), (1, 4), (1, 5)]);
        Ok(())
    });
    sim.run().unwrap();
}
