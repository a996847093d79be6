//! A connection's loop, and what its two query flows share.

use super::backend;
use super::inbox::Frame;
use super::link::Link;
use super::outbox::Layout;
use crate::postgres::session::{Response, Row, Rows, Session};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::settings::Settings;
use crate::sql::statement::{Control, Plan, Statement};
use futures::FutureExt;
use std::time::Duration;

/// How long a closing connection waits for its client to read the last replies.
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(2);
/// A connection lets the others run after this many messages in a row.
const MESSAGES_PER_TURN: usize = 512;

/// A client that has logged in: its socket and its session.
pub struct Connection {
    pub(super) link: Link,
    pub(super) session: Session,
    /// The settings as the client was last told them.
    reported: Settings,
    /// After an error in the extended flow, messages are passed over until Sync.
    is_skipping: bool,
    /// The size of the messages since the last ReadyForQuery.
    pub(super) request_bytes: usize,
}

impl Connection {
    pub fn new(link: Link, session: Session) -> Self {
        Self {
            link,
            reported: session.settings().clone(),
            session,
            is_skipping: false,
            request_bytes: 0,
        }
    }

    pub async fn run(mut self) {
        let ending = self.converse().await;
        let Self { mut link, session, .. } = self;
        // Its jobs go back before anything else is waited for.
        link.mailbox.close().await;
        drop(session);
        link.outbox.end_request();
        if let Err(refusal) = ending {
            backend::fatal(link.outbox.tail(), &refusal);
        }
        link.outbox.flush();
        let _ = tokio::time::timeout(FAREWELL_TIMEOUT, link.until(Link::is_drained)).await;
    }

    /// An error ends the connection.
    async fn converse(&mut self) -> Result<()> {
        self.ready().await?;
        let can_go_on = |link: &Link| link.inbox.has_frame() && !link.outbox.is_full();
        for handled in 1_usize.. {
            if !can_go_on(&self.link) {
                let is_over = |link: &Link| {
                    link.must_close || (link.has_input_ended && !link.inbox.has_frame())
                };
                // A client that waits for a commit is not idle yet.
                let awaits_reply = self.session.has_idle_limit() && self.link.outbox.has_gaps();
                let has_replied = |link: &Link| awaits_reply && !link.outbox.has_gaps();
                tokio::select! {
                    biased;
                    () = self.link.until(|it| can_go_on(it) || is_over(it) || has_replied(it)) => {
                        if has_replied(&self.link) {
                            self.session.start_idling();
                            continue;
                        }
                    }
                    () = self.session.listening.grace_elapsed() => {
                        self.session.listening.end_grace();
                        self.subscribe().await?;
                        continue;
                    }
                    refusal = self.session.timed_out(), if !awaits_reply => return Err(refusal),
                }
            } else if handled % MESSAGES_PER_TURN == 0 {
                self.link.during(tokio::task::yield_now()).await;
            }
            if self.link.must_close {
                return Err(Refusal::shutting_down());
            }
            match self.link.inbox.next_frame()? {
                None | Some(Frame { tag: b'X', .. }) => break,
                Some(frame) => self.handle(frame).await?,
            }
            self.link.inbox.note_handled();
        }
        Ok(())
    }

    async fn handle(&mut self, Frame { tag, body }: Frame) -> Result<()> {
        self.session.stop_idling();
        if self.is_skipping && tag != b'S' {
            return Ok(());
        }
        self.request_bytes += body.as_ref().map_or(0, |body| body.len());
        let result = match (tag, body) {
            (_, Err(refusal)) => Err(refusal),
            (b'Q', Ok(body)) => self.query(&body).await,
            (b'P', Ok(body)) => self.parse(&body).await,
            (b'B', Ok(body)) => self.bind(body).await,
            (b'D', Ok(body)) => self.describe(&body),
            (b'E', Ok(body)) => self.execute(&body).await,
            (b'C', Ok(body)) => self.close(&body),
            (b'S', _) => self.end_implicit().await,
            (b'H', _) => {
                self.link.outbox.flush();
                Ok(())
            }
            (b'F', _) => Err(Refusal::unsupported("the function call message", "Use SELECT.")),
            // The rest of a COPY that has already failed.
            _ => Ok(()),
        };
        let ends_request = matches!(tag, b'Q' | b'S' | b'F');
        self.is_skipping = result.is_err() && !ends_request;
        if let Err(refusal) = result {
            if [SqlState::ADMIN_SHUTDOWN, SqlState::OUTCOME_UNKNOWN].contains(&refusal.state) {
                return Err(refusal);
            }
            self.session.check_transaction_deadline()?;
            self.session.abort();
            backend::error(self.link.outbox.tail(), &refusal);
            self.link.outbox.flush();
        }
        if ends_request { self.ready().await } else { Ok(()) }
    }

    pub(super) async fn end_implicit(&mut self) -> Result<()> {
        let warning = self.link.during(self.session.end_implicit()).await?;
        backend::warning(self.link.outbox.tail(), warning, self.session.settings());
        Ok(())
    }

    async fn ready(&mut self) -> Result<()> {
        self.session.follow_login();
        self.update_subscription().await?;
        self.link.outbox.end_request();
        let (out, settings) = (self.link.outbox.tail(), self.session.settings());
        if !self.reported.is_same(settings) {
            backend::changed_settings(out, Some(&self.reported), settings);
            self.reported = settings.clone();
        }
        backend::ready_for_query(out, self.session.phase());
        self.session.note_idle();
        self.link.outbox.flush();
        self.request_bytes = 0;
        Ok(())
    }

    async fn update_subscription(&mut self) -> Result<()> {
        if self.session.review_subscription() {
            Box::pin(self.subscribe()).await?;
        }
        let is_in_block = self.session.is_in_block();
        self.link.holds_notifications &= is_in_block;
        self.link.deliver_arrived();
        self.link.holds_notifications = is_in_block;
        self.link.set_heartbeats(self.session.listening.wants_heartbeats());
        Ok(())
    }

    /// Until the queue has answered, a job may have been pushed under the old channels or the new.
    async fn subscribe(&mut self) -> Result<()> {
        let named_queues = self.session.listening.named_queues();
        self.link.named_queues.extend(named_queues.iter().cloned());
        self.link.during(self.session.subscribe()).await?;
        self.link.holds_notifications &= self.session.is_in_block();
        self.link.deliver_arrived();
        self.link.named_queues = named_queues;
        Ok(())
    }

    /// What was pushed before a BEGIN goes out ahead of its reply, and nothing after.
    pub(super) async fn note_executed(&mut self, plan: &Plan) -> Result<()> {
        if matches!(plan.statement, Statement::Control(Control::Begin { .. })) {
            Box::pin(self.update_subscription()).await?;
        }
        Ok(())
    }

    /// Sends up to `limit` rows, as fast as the client reads them, and returns how many.
    pub(super) async fn send_rows(
        &mut self,
        layout: &Layout,
        response: &mut Response,
        limit: usize,
    ) -> Result<usize> {
        backend::warning(self.link.outbox.tail(), response.warning.take(), &layout.settings);
        let mut sent = 0;
        while sent < limit
            && layout.plan.columns.is_some()
            && let Some(row) = self.next_row(&mut response.rows).await?
        {
            layout.write_row(self.link.outbox.tail(), &row);
            sent += 1;
        }
        Ok(sent)
    }

    pub(super) async fn wait_for_room(&mut self) -> Result<()> {
        if self.link.outbox.is_full() {
            let room = self.link.until(|link| !link.outbox.is_full() || link.must_close);
            self.session.client.interruptible(room.map(Result::Ok)).await?;
            if self.link.must_close {
                return Err(Refusal::shutting_down());
            }
            self.link.during(tokio::task::yield_now()).await;
        }
        if self.link.is_broken { Err(Refusal::client_gone()) } else { Ok(()) }
    }

    /// Waits for the row, and for room to write it.
    pub(super) async fn next_row(&mut self, rows: &mut Rows) -> Result<Option<Row>> {
        loop {
            if self.link.outbox.is_full() {
                self.link.unsent_rows_bytes = rows.weight_bytes();
            }
            let room = self.wait_for_room().await;
            self.link.unsent_rows_bytes = 0;
            room?;
            let row = rows.pop();
            if row.is_some() || !rows.is_streamed() {
                return Ok(row);
            }
            let refill = Box::pin(self.session.client.interruptible(rows.refill()));
            if !self.link.during(refill).await? {
                return Ok(None);
            }
        }
    }
}
