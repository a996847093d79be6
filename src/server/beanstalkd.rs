//! The port for beanstalkd's protocol, and the rules for opening one that has no logins.

use crate::beanstalkd::{self, Service, Settings};
use crate::net::{Listener, Tls, TlsProtocol};
use crate::queue::Queue;
use anyhow::{Result, ensure};
use std::sync::Arc;
use tokio::runtime::Handle;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// What the `--beanstalkd-` flags ask for.
pub struct Config {
    pub listen: String,
    pub database: String,
    pub is_durable: bool,
    pub uses_tls: bool,
    pub max_job_bytes: usize,
}

/// The port, until the queue has started.
pub struct Port {
    listener: Listener,
    settings: Settings,
    drain: Signal,
}

/// The port, once it serves.
pub struct OpenPort {
    listener: Listener,
    service: Arc<Service>,
    drain: Signal,
}

impl Port {
    /// `None` if the server is to have none.
    pub async fn bind(
        server: &super::Config,
        main: &Listener,
        handshakes: &Handle,
    ) -> Result<Option<Self>> {
        let Some(config) = &server.beanstalkd else { return Ok(None) };
        let files = server.tls.clone().filter(|_| config.uses_tls);
        ensure!(
            files.is_some() == config.uses_tls,
            "--beanstalkd-tls needs --tls-cert and --tls-key"
        );
        ensure!(
            !server.queue.is_read_only,
            "--read-only delivers no job, so it cannot go with --beanstalkd-listen"
        );
        let listener = main.bind_another(&config.listen).await?;
        let address = listener.address()?;
        let is_local = address.ip().is_loopback();
        let checks_clients = files.as_ref().is_some_and(|files| files.client_ca.is_some());
        ensure!(
            is_local || checks_clients || server.trust_network,
            "beanstalkd's protocol has no login, so anyone who reaches {address} could read and \
             delete jobs: listen on 127.0.0.1, or add --beanstalkd-tls and --tls-client-ca, or \
             --trust-network"
        );
        ensure!(
            is_local || config.uses_tls || !server.is_tls_required,
            "this server requires TLS, so {address} needs --beanstalkd-tls"
        );
        let protocol = TlsProtocol { alpn: None, bind: |_| Ok(()) };
        let tls = files.map(|files| Tls::new(files, protocol, handshakes.clone())).transpose()?;
        let settings = Settings {
            database: config.database.clone(),
            is_durable: config.is_durable,
            max_job_bytes: config.max_job_bytes,
            tls: tls.map(Arc::new),
            handshake_timeout: server.login_timeout,
        };
        Ok(Some(Self { listener, settings, drain: signal(SignalKind::user_defined1())? }))
    }

    pub fn open(self, queue: Arc<Queue>) -> Result<OpenPort> {
        let Self { listener, settings, drain } = self;
        let (address, database) = (listener.address()?, &settings.database);
        tracing::info!("beanstalkd clients reach the database {database:?} at {address}");
        Ok(OpenPort { listener, service: Arc::new(Service::new(queue, settings)), drain })
    }
}

impl OpenPort {
    /// Gives the task that serves the next client. Meanwhile it obeys SIGUSR1, as beanstalkd does.
    pub async fn accept(&mut self) -> impl Future<Output = ()> + use<> {
        loop {
            tokio::select! {
                (socket, peer) = self.listener.accept() => {
                    return beanstalkd::serve(socket, peer, self.service.clone());
                }
                _ = self.drain.recv() => {
                    tracing::info!("draining: each beanstalkd put is refused until a restart");
                    self.service.drain();
                }
            }
        }
    }

    pub fn tls(&self) -> Option<Arc<Tls<()>>> {
        self.service.settings.tls.clone()
    }
}
