//! Carries out what Raft has decided.

use super::save::{Sealed, Unsaved};
use super::{Order, Replica, load};
use crate::cluster::outcome::counter;
use crate::cluster::raft::Entry;
use crate::cluster::reign::Reign;
use crate::cluster::round::{News, Parcel, Proposal, Round, Shift};
use crate::engine::{Change, Command, Commit, Write};
use crate::format;
use crate::job::{ClientId, Epoch, JobId};
use crate::store::{Batch, Fault, Flow, Result};
use bytes::Bytes;
use openraft::EntryPayload;
use rustc_hash::FxHashMap;
use tokio::task::spawn_blocking;
use tokio::time::Instant;

impl Replica {
    pub(super) async fn obey(&mut self, order: Order) -> Result<()> {
        match order {
            Order::Apply(entry, done) => self.apply(entry).await.map(|()| _ = done.send(()))?,
            Order::Parcel(parcel, to) => {
                if let Parcel::Join { node, .. } = parcel {
                    self.setup.touch.note_pulse(node);
                }
                let taken = self
                    .reign
                    .as_mut()
                    .map(|it| it.take(&mut self.engine, self.setup.now(), parcel));
                let _ = to.send(taken.transpose()?.unwrap_or(false));
            }
            Order::Capture(to) => {
                self.save_followed().await?;
                self.commit(Batch::default().into()).await?;
                let _ = to.send((self.applied.clone(), self.setup.reader.snapshot().export()));
            }
            Order::Install(staged, done) => {
                // The outcomes of its requests are among the entries that it will never see.
                self.desk.close();
                self.committer.run(|writer| writer.install(staged)).await?;
                self.applied = self.setup.reader.snapshot().applied()?.unwrap_or_default();
                self.setup.activate(self.applied.version())?;
                self.setup.applied.send_replace(self.applied.clone());
                self.pieces.clear();
                self.reload().await?;
                let _ = done.send(());
            }
            Order::Refused(nonce) if self.claim == Some(nonce) => self.abdicate().await?,
            Order::Refused(_) => {}
            Order::Detach => (self.is_detaching, self.stop_by) = (true, Some(Instant::now())),
            Order::Quit => self.stop_by = Some(Instant::now()),
        }
        Ok(())
    }

    /// The engine may hold decisions that the log never will, so it is read from the store again.
    async fn abdicate(&mut self) -> Result<()> {
        self.claim = None;
        if self.reign.is_some() { self.reload().await } else { Ok(()) }
    }

    async fn reload(&mut self) -> Result<()> {
        (self.claim, self.reign, self.proposed, self.unsaved) = Default::default();
        self.setup.touch.set_loading(true);
        // The old jobs are freed meanwhile, so that memory does not double.
        let blank = self.setup.engine(Flow::default(), JobId(1));
        let stale = std::mem::replace(&mut self.engine, blank);
        spawn_blocking(|| drop(stale));
        self.engine = load(&self.setup).await?;
        self.setup.touch.set_loading(false);
        Ok(())
    }

    async fn apply(&mut self, Entry { log_id, payload }: Entry) -> Result<()> {
        let (mut pieces, roster) = (std::mem::take(&mut self.pieces), &self.applied.roster);
        let mut round_end = None;
        match payload {
            EntryPayload::Blank => {}
            EntryPayload::Membership(members) => self.applied.set_members(log_id, members),
            EntryPayload::Normal(Proposal::Activate(version)) => {
                let version = version.max(self.applied.version());
                self.setup.activate(version)?;
                self.applied.activated = Some(version);
                tracing::info!("the cluster now writes version {version} of the formats");
            }
            EntryPayload::Normal(Proposal::Claim { node, nonce, stamps }) => {
                self.save_followed().await?;
                if self.reign.is_some() {
                    self.abdicate().await?;
                }
                let roster = &mut self.applied.roster;
                roster.stamps = stamps.max(Epoch(roster.stamps.0 + 1));
                (roster.reign, roster.leader, roster.rounds) = (log_id.index, node, 0);
                if self.claim == Some(nonce) {
                    self.lead()?;
                }
            }
            EntryPayload::Normal(Proposal::Piece { reign, round, place, is_last, bytes })
                if (reign, round, place) == (roster.reign, roster.rounds + 1, pieces.len()) =>
            {
                pieces.push(bytes);
                if !is_last {
                    self.pieces = pieces;
                    return Ok(());
                }
                round_end = Some(match self.proposed.take() {
                    Some((news, sealed)) => (news, Some(sealed)),
                    None => self.follow(&pieces)?,
                });
            }
            // Another entry has come between its pieces.
            EntryPayload::Normal(Proposal::Piece { reign, .. }) if reign == roster.reign => {
                if self.reign.is_some() {
                    self.abdicate().await?;
                }
            }
            EntryPayload::Normal(Proposal::Piece { .. }) => {}
        }
        self.applied.last = Some(log_id);
        if let Some((news, sealed)) = round_end {
            self.release(news, sealed).await?;
        }
        self.setup.applied.send_replace(self.applied.clone());
        Ok(())
    }

    fn lead(&mut self) -> Result<()> {
        tracing::info!("this node is now the leader");
        self.setup.touch.forgive_all();
        self.engine.lead(self.applied.roster.stamps);
        // A store that has left another cluster may have jobs that were held there.
        let shifts = &self.applied.roster.shifts;
        self.engine.expel(self.setup.now(), |client| !shifts.contains_key(&Shift::of(client).0))?;
        self.reign = Some(Reign::new(self.applied.roster.clone()));
        if let Some(admin) = self.setup.tuning.first_admin.clone()
            && !self.engine.policies().has_users()
        {
            let writes = vec![Write::SetPolicy(admin.key(), Some(admin))];
            let command = Command::Commit(Commit { writes, ..Commit::default() });
            self.engine.handle(self.setup.now(), ClientId::SERVER, command)?;
        }
        Ok(())
    }

    /// Applies another node's round, and seals it only if that cannot wait.
    fn follow(&mut self, pieces: &[Bytes]) -> Result<(News, Option<Sealed>)> {
        let Round { now, changes, news: News { roster, outcomes, signals } } = match pieces {
            [whole] => format::decode(whole)?,
            _ => format::decode(&pieces.concat())?,
        };
        let sets_policy = changes.iter().any(|change| matches!(change, Change::SetPolicy(..)));
        let (now, desk) = (self.setup.now().max(now), &self.desk);
        let delivered = self.engine.follow(now, changes, |client| desk.serves(client))?;
        let mut delivered: FxHashMap<_, _> =
            delivered.into_iter().map(|job| (counter(&job), job)).collect();
        let own = outcomes.into_iter().filter(|(client, _)| desk.serves(*client));
        let outcomes =
            own.map(|(client, it)| Some((client, it.filled(|job| delivered.remove(&job))?)));
        let outcomes = outcomes
            .collect::<Option<_>>()
            .ok_or_else(|| Fault::Store("a round lacks a delivery".into()))?;

        let unsaved = self.unsaved.get_or_insert_with(Unsaved::new);
        unsaved.bytes += pieces.iter().map(Bytes::len).sum::<usize>();
        let is_due = sets_policy || unsaved.is_due() || self.desk.wants_view();
        Ok((News { roster, outcomes, signals }, is_due.then(|| self.seal())))
    }

    async fn release(&mut self, news: News, sealed: Option<Sealed>) -> Result<()> {
        self.applied.roster = news.roster;
        let view = match sealed {
            Some(sealed) => self.save(sealed).await?,
            None => None,
        };
        news.signals.into_iter().for_each(&self.setup.tuning.on_signal);
        let (had_joined, roster) = (self.desk.has_joined(), &self.applied.roster);
        self.desk.receive(roster, news.outcomes, view);
        if !had_joined && self.desk.has_joined() {
            self.setup.touch.note_majority();
            tracing::info!("serving as node {}, under node {}", self.setup.node, roster.leader);
        }
        self.engine.committed(self.setup.now());
        Ok(())
    }
}
