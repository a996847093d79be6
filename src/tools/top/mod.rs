//! `jobwire top`: a live view of the queues, the workers and recent failures.
//!
//! Three parts run at once: a thread reads the keys, a task polls the server for a [`Sample`] each
//! second, and a loop draws. The first two send the loop a [`Message`], and it sends the task an
//! [`Action`]. So a slow server never freezes the screen.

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

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// With very many failed jobs a sample is slow, and then the server gets this much rest.
const REST_PER_SAMPLE: u32 = 4;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// What makes the screen be drawn again.
enum Message {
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
        let (action_sender, actions) = mpsc::channel(16);
        let (message_sender, messages) = mpsc::channel(16);
        let key_sender = message_sender.clone();
        let screen = Screen::new(server.name.clone(), sample);
        let mut terminal = ratatui::try_init()?;
        std::thread::spawn(move || {
            while key_sender.blocking_send(Message::Terminal(event::read())).is_ok() {}
        });
        tokio::spawn(async move { poll(&server, connection, actions, &message_sender).await });
        let shown = show(&mut terminal, screen, messages, &action_sender).await;
        ratatui::restore();
        shown
    })
}

async fn show(
    terminal: &mut DefaultTerminal,
    mut screen: Screen,
    mut messages: mpsc::Receiver<Message>,
    action_sender: &mpsc::Sender<Action>,
) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    loop {
        terminal.draw(|frame| screen.draw(frame))?;
        let next = tokio::select! {
            Some(next) = messages.recv() => next,
            _ = terminate.recv() => return Ok(()),
        };
        match next {
            Message::Sample(Ok(sample)) => screen.update(sample),
            Message::Sample(Err(cause)) => screen.error = Some(format!("{cause:#}")),
            Message::Notice(notice) => screen.notice = notice,
            Message::Terminal(event) => match event?.as_key_press_event() {
                Some(key) if key.code == KeyCode::Char('q') => return Ok(()),
                Some(key) if key.modifiers == KeyModifiers::CONTROL && key.code.is_char('c') => {
                    return Ok(());
                }
                Some(key) => {
                    if let Some(action) = screen.press(key.code) {
                        // If the server is 16 actions behind, the key is dropped.
                        let _ = action_sender.try_send(action);
                    }
                }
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
    message_sender: &mpsc::Sender<Message>,
) -> Option<()> {
    let mut rest = POLL_INTERVAL;
    loop {
        if let Ok(action) = timeout(rest, actions.recv()).await {
            let done = timeout(REQUEST_TIMEOUT, act(connection.as_ref(), action?)).await;
            let notice = done.unwrap_or_else(|late| Err(late.into()));
            let notice = notice.unwrap_or_else(|cause| format!("{cause:#}"));
            message_sender.send(Message::Notice(notice)).await.ok()?;
        }
        let started = Instant::now();
        let sample = sample(server, &mut connection).await;
        rest = if sample.is_ok() {
            POLL_INTERVAL.max(started.elapsed() * REST_PER_SAMPLE)
        } else {
            POLL_INTERVAL
        };
        message_sender.send(Message::Sample(sample)).await.ok()?;
    }
}

/// Connects if need be, and drops a connection that fails.
async fn sample(server: &Endpoint, connection: &mut Option<Connection>) -> Result<Sample> {
    let read = async {
        let open = match connection.take() {
            Some(open) => open,
            None => server.connect().await?,
        };
        let sample = Sample::read(&open.client).await?;
        *connection = Some(open);
        anyhow::Ok(sample)
    };
    timeout(REQUEST_TIMEOUT, read).await.context("the server does not answer")?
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
