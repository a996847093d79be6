//! `jobwire top`: a live view of the queues, the workers and recent failures.

mod sample;
mod screen;
mod sheet;

use super::remote::{self, Connection, Endpoint};
use anyhow::{Context, Result, ensure};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use sample::Sample;
use screen::{Action, Screen};
use sheet::Sheet;
use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::timeout;

const PERIOD: Duration = Duration::from_secs(1);
/// With very many failed jobs a sample is slow, and then the server gets this much rest.
const REST_PER_SAMPLE: u32 = 4;
const PATIENCE: Duration = Duration::from_secs(30);

enum News {
    Sample(Result<Sample>),
    Notice(String),
    Terminal(std::io::Result<Event>),
}

/// With `once`, it prints plain tables and returns.
pub fn run(server: Endpoint, once: bool) -> Result<()> {
    ensure!(once || std::io::stdout().is_terminal(), "top needs a terminal, or --once");
    remote::event_loop()?.block_on(async {
        let mut connection = None;
        let sample = sample(&server, &mut connection).await?;
        if once {
            let sheets =
                [Sheet::queues(&sample, None), Sheet::workers(&sample), Sheet::failures(&sample)];
            let text = sheets.map(|sheet| sheet.aligned().join("\n")).join("\n\n");
            return Ok(writeln!(std::io::stdout(), "{text}")?);
        }
        let ((asker, actions), (teller, news)) = (mpsc::channel(16), mpsc::channel(16));
        let (screen, keys) = (Screen::new(server.name.clone(), sample), teller.clone());
        let mut terminal = ratatui::try_init()?;
        std::thread::spawn(
            move || while keys.blocking_send(News::Terminal(event::read())).is_ok() {},
        );
        tokio::spawn(async move { poll(&server, connection, actions, &teller).await });
        let shown = show(&mut terminal, screen, news, &asker).await;
        ratatui::restore();
        shown
    })
}

async fn show(
    terminal: &mut DefaultTerminal,
    mut screen: Screen,
    mut news: mpsc::Receiver<News>,
    asker: &mpsc::Sender<Action>,
) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    loop {
        terminal.draw(|frame| screen.draw(frame))?;
        let next = tokio::select! {
            Some(next) = news.recv() => next,
            _ = terminate.recv() => return Ok(()),
        };
        match next {
            News::Sample(Ok(sample)) => screen.update(sample),
            News::Sample(Err(cause)) => screen.trouble = Some(format!("{cause:#}")),
            News::Notice(notice) => screen.notice = notice,
            News::Terminal(event) => match event?.as_key_press_event() {
                Some(key) if key.code == KeyCode::Char('q') => return Ok(()),
                Some(key) if key.modifiers == KeyModifiers::CONTROL && key.code.is_char('c') => {
                    return Ok(());
                }
                Some(key) => drop(screen.press(key.code).map(|action| asker.try_send(action))),
                None => {}
            },
        }
    }
}

/// Does all the talking to the server, so that a slow one does not freeze the keys.
async fn poll(
    server: &Endpoint,
    mut connection: Option<Connection>,
    mut actions: mpsc::Receiver<Action>,
    teller: &mpsc::Sender<News>,
) -> Option<()> {
    let mut rest = PERIOD;
    loop {
        if let Ok(action) = timeout(rest, actions.recv()).await {
            let done = timeout(PATIENCE, act(connection.as_ref(), action?)).await;
            let notice = done.unwrap_or_else(|late| Err(late.into()));
            let notice = notice.unwrap_or_else(|cause| format!("{cause:#}"));
            teller.send(News::Notice(notice)).await.ok()?;
        }
        let started = Instant::now();
        let sample = sample(server, &mut connection).await;
        rest =
            if sample.is_ok() { PERIOD.max(started.elapsed() * REST_PER_SAMPLE) } else { PERIOD };
        teller.send(News::Sample(sample)).await.ok()?;
    }
}

/// Connects if need be, and drops a connection that fails.
async fn sample(server: &Endpoint, connection: &mut Option<Connection>) -> Result<Sample> {
    let read = async {
        let open = match connection.take() {
            Some(open) => open,
            None => server.connect().await?,
        };
        Sample::read(&open.client).await.inspect(|_| *connection = Some(open))
    };
    timeout(PATIENCE, read).await.context("the server does not answer")?
}

async fn act(connection: Option<&Connection>, action: Action) -> Result<String> {
    let client = &connection.context("there is no connection")?.client;
    Ok(match action {
        Action::Pause(queue, is_paused) => {
            let sql = "INSERT INTO queues (name, paused) VALUES ($1, $2) \
                ON CONFLICT (name) DO UPDATE SET paused = excluded.paused, paused_until = NULL";
            client.execute(sql, &[&queue, &is_paused]).await?;
            format!("{} {queue}", if is_paused { "Paused" } else { "Resumed" })
        }
        Action::Retry(id) => {
            let sql =
                "UPDATE jobs SET status = 'ready' WHERE id = $1 AND status IN ('dead', 'retrying')";
            match client.execute(sql, &[&id]).await? {
                0 => format!("Job {id} has moved on already"),
                _ => format!("Job {id} is ready again"),
            }
        }
    })
}
