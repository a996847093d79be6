//! The network between real nodes: a proxy in front of each, whose links can be paused.

use std::collections::BTreeSet;
use std::net::{IpAddr, TcpListener};
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;

/// One direction of the connections that `caller` opens to `callee`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flow {
    pub caller: u64,
    pub callee: u64,
    pub is_answers: bool,
}

pub struct Proxies {
    pub paused: watch::Sender<BTreeSet<Flow>>,
    /// Their own, as a test blocks while it starts and stops servers.
    threads: Option<Runtime>,
}

/// The address that a node calls from, by which the proxies know it.
pub fn source_address(node: u64) -> String {
    format!("127.0.1.{node}")
}

impl Proxies {
    pub fn new() -> Self {
        let threads = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        Self { paused: watch::Sender::default(), threads: Some(threads) }
    }

    pub fn add(&self, callee: u64, front: &str, back: String) {
        let (listener, paused) = (TcpListener::bind(front).unwrap(), self.paused.clone());
        listener.set_nonblocking(true).unwrap();
        self.threads.as_ref().unwrap().spawn(async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while let Ok((socket, from)) = listener.accept().await {
                let caller = match from.ip() {
                    IpAddr::V4(from) if from.octets()[2] == 1 => from.octets()[3].into(),
                    _ => 0,
                };
                let calls = Flow { caller, callee, is_answers: false };
                tokio::spawn(relay(socket, back.clone(), calls, paused.subscribe()));
            }
        });
    }
}

type Paused = watch::Receiver<BTreeSet<Flow>>;

async fn relay(mut caller: TcpStream, back: String, calls: Flow, paused: Paused) -> io::Result<()> {
    let mut callee = TcpStream::connect(back).await?;
    caller.set_nodelay(true).and(callee.set_nodelay(true))?;
    let ((from_caller, to_caller), (from_callee, to_callee)) = (caller.split(), callee.split());
    let answers = pump(from_callee, to_caller, Flow { is_answers: true, ..calls }, paused.clone());
    tokio::try_join!(pump(from_caller, to_callee, calls, paused), answers).map(drop)
}

async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    flow: Flow,
    mut paused: Paused,
) -> io::Result<()> {
    let mut bytes = vec![0; 64 << 10];
    loop {
        let length = from.read(&mut bytes).await?;
        drop(paused.wait_for(|paused| !paused.contains(&flow)).await);
        if length == 0 {
            return to.shutdown().await;
        }
        to.write_all(&bytes[..length]).await?;
    }
}

impl Drop for Proxies {
    fn drop(&mut self) {
        self.threads.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
