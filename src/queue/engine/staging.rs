//! Commits that are too large for one step: decided at once, and applied a piece at a time.
//!
//! | Phase | What happens | After a crash |
//! |---|---|---|
//! | Gathering | The client *stages* its pieces. Each is stored, and its jobs are withheld and watched for changes. | The pieces are deleted. |
//! | The commit | If no job has changed, a *mark* is stored, with the writes that are in no piece. | With the mark, it has happened. |
//! | Applying | Each tick applies a piece, and deletes it in the same batch. The mark goes last. | The rest is applied before any job is read or delivered. |
//!
//! Nobody may meet a job as it was before a commit that has happened. So while one is being applied,
//! views wait, and so do retention and, if it changes a flow's jobs, flows. Anything else that names
//! one of its jobs first *catches up*, by applying that job's piece ahead of its turn. Workers
//! still get the pieces' jobs only in their turns, which are in order of id, as ordered strands need.
//!
//! Only the engine that decides knows whose a commit is, and which jobs it has. One that begins to
//! decide finds *orphans* in the store, and finishes them before all else.

use super::format::Writes;
use super::{Change, Conflict, Engine, Piece, ReplicaRole, Reply, Write};
use crate::queue::format;
use crate::queue::job::{ClientId, IdSet, JobId, Status, Timestamp};
use crate::queue::store::{Fault, PieceKey, Records, Result, Store};
use bytes::Bytes;
use std::collections::{BTreeMap, BTreeSet};

/// More would make the next commit, and so every reply, slow.
const PIECES_PER_BATCH: usize = 2;

/// One database's large commits.
#[derive(Default)]
pub struct Stagings {
    /// The pieces and marks in the store, which every replica knows.
    stored: BTreeSet<PieceKey>,
    /// How many of those are marks.
    marks: usize,
    /// By the number that their keys have.
    live: BTreeMap<u64, Staging>,
}

struct Staging {
    owner: ClientId,
    phase: Phase,
    /// The jobs of each piece whose turn is yet to come.
    pieces: BTreeMap<u32, IdSet>,
    /// Whether any job that it changes is in a flow.
    has_members: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Gathering,
    Applying,
    Abandoned,
}

impl Stagings {
    pub fn note_stored(&mut self, key: PieceKey, is_stored: bool) {
        if is_stored {
            self.marks += usize::from(self.stored.insert(key) && key.is_mark());
        } else {
            self.marks -= usize::from(self.stored.remove(&key) && key.is_mark());
        }
    }

    /// Whether the records hold only part of a commit.
    pub fn is_applying(&self) -> bool {
        self.marks > 0
    }

    /// A step that is only partly changed would decide its dependants wrongly.
    pub fn holds_flows(&self) -> bool {
        self.in_phase(Phase::Applying).any(|(_, staging)| staging.has_members)
    }

    /// The commit to work on: that with the least left, so that a small one does not wait long.
    pub fn next(&self) -> Option<u64> {
        let ended = self.live.iter().filter(|(_, staging)| staging.phase != Phase::Gathering);
        ended.min_by_key(|(_, staging)| staging.pieces.len()).map(|(&number, _)| number)
    }

    fn in_phase(&self, phase: Phase) -> impl Iterator<Item = (u64, &Staging)> {
        let found = self.live.iter().filter(move |(_, staging)| staging.phase == phase);
        found.map(|(&number, staging)| (number, staging))
    }

    fn gathered_by(&self, client: ClientId) -> Option<u64> {
        self.in_phase(Phase::Gathering).find(|(_, it)| it.owner == client).map(|(number, _)| number)
    }

    fn begin(&mut self, owner: ClientId) -> u64 {
        let number = self.live.last_key_value().map_or(0, |(last, _)| last + 1);
        let (phase, pieces) = (Phase::Gathering, BTreeMap::new());
        self.live.insert(number, Staging { owner, phase, pieces, has_members: false });
        number
    }

    fn get(&mut self, number: u64) -> &mut Staging {
        self.live.get_mut(&number).unwrap_or_else(|| unreachable!("a large commit went missing"))
    }

    pub fn abandon(&mut self, client: ClientId) {
        if let Some(number) = self.gathered_by(client) {
            self.get(number).phase = Phase::Abandoned;
        }
    }
}

impl<R: Store> Engine<R> {
    pub(super) fn stage(
        &mut self,
        now: Timestamp,
        client: ClientId,
        piece: Piece,
    ) -> Result<Reply> {
        if self.must_slow_down {
            return Ok(Reply::Busy);
        }
        let Piece { place, writes, expected } = piece;
        let stagings = &mut self.db.stagings;
        let number = stagings.gathered_by(client).unwrap_or_else(|| stagings.begin(client));
        let ids: IdSet = writes.iter().filter_map(Write::job_id).collect();
        let replaced = stagings.get(number).pieces.insert(place, ids.clone()).unwrap_or_default();
        self.db.index.staged.remove(number, &replaced);
        self.db.index.staged.add(number, &ids);
        self.put_back(&replaced)?;
        for (id, version) in expected {
            self.catch_up(now, id)?;
            let row = self.row(id)?;
            if row.as_ref().is_none_or(|row| row.version() != version) {
                self.db.index.staged.note_changed_in(number, id);
            }
            let Some(row) = row else { continue };
            self.db.stagings.get(number).has_members |= row.job.spec.member.is_some();
            if row.status == Status::Ready {
                self.db.index.set_aside(&row.job);
            }
        }
        let bytes = format::encode(&Writes(writes)).into();
        self.apply(now, Change::Piece(PieceKey { commit: number, place }, Some(bytes)))?;
        Ok(Reply::Done)
    }

    /// Why the client's staged pieces cannot be committed, if they cannot.
    pub(super) fn find_staged_conflict(&self, client: ClientId, pieces: usize) -> Option<Conflict> {
        let (stagings, staged) = (&self.db.stagings, &self.db.index.staged);
        let is_whole = |number: &u64| stagings.live[number].pieces.len() == pieces;
        let Some(number) = stagings.gathered_by(client).filter(is_whole) else {
            return Some(Conflict::Unstaged);
        };
        self.db.reservations.locked_against(client, |id| staged.has(number, id)).or_else(|| {
            let rivals = stagings.in_phase(Phase::Applying).map(|(rival, _)| rival);
            let changed = staged.changed(number, rivals);
            (!changed.is_empty()).then_some(Conflict::Changed(changed))
        })
    }

    /// From here on, the client's staged pieces have happened.
    pub(super) fn mark_committed(
        &mut self,
        now: Timestamp,
        client: ClientId,
        is_durable: bool,
    ) -> Result<()> {
        let Some(number) = self.db.stagings.gathered_by(client) else { return Ok(()) };
        self.db.stagings.get(number).phase = Phase::Applying;
        if is_durable {
            self.db.records.require_sync();
        }
        self.apply(now, Change::Piece(PieceKey::mark_of(number), Some(Bytes::new())))
    }

    /// Applies the job's piece of a commit that has happened. Returns whether there was one.
    pub(super) fn catch_up(&mut self, now: Timestamp, id: JobId) -> Result<bool> {
        let mut applying = self.db.stagings.in_phase(Phase::Applying);
        let found = applying.find(|&(number, _)| self.db.index.staged.has(number, id));
        drop(applying);
        let Some((number, staging)) = found else { return Ok(false) };
        let place = staging.pieces.iter().find(|(_, ids)| ids.contains(id));
        let Some((&place, _)) = place else { unreachable!("a staged job is in no piece") };
        self.consume(now, PieceKey { commit: number, place })
    }

    /// Applies all that is left of these clients' commits, in one step.
    pub(super) fn catch_up_with(
        &mut self,
        now: Timestamp,
        is_wanted: impl Fn(ClientId) -> bool,
    ) -> Result<()> {
        let own = self.db.stagings.in_phase(Phase::Applying).filter(|(_, it)| is_wanted(it.owner));
        let left = own.flat_map(|(number, it)| it.pieces.keys().map(move |&place| (number, place)));
        for (number, place) in left.collect::<Vec<_>>() {
            self.finish_piece(now, number, place)?;
        }
        Ok(())
    }

    /// It goes on while the disk is full, as the commit has been given its room.
    pub fn has_room_for_piece(&self) -> bool {
        self.unsealed_pieces < PIECES_PER_BATCH && !self.must_slow_down
    }

    /// Applies or gives up one piece, or ends a commit that has none left.
    pub(super) fn work_off_stagings(&mut self, now: Timestamp) -> Result<()> {
        let next = self.db.stagings.next().filter(|_| self.has_room_for_piece());
        let Some(number) = next else { return Ok(()) };
        let Staging { pieces, phase, .. } = self.db.stagings.get(number);
        if let Some((&place, _)) = pieces.first_key_value() {
            return self.finish_piece(now, number, place);
        }
        if *phase == Phase::Applying {
            self.apply(now, Change::Piece(PieceKey::mark_of(number), None))?;
        }
        self.db.stagings.live.remove(&number);
        self.db.index.staged.forget(number);
        self.answer_takes_that_waited_out_edits(now)
    }

    fn finish_piece(&mut self, now: Timestamp, number: u64, place: u32) -> Result<()> {
        let staging = self.db.stagings.get(number);
        let ids = staging.pieces.remove(&place).unwrap_or_default();
        self.db.index.staged.remove(number, &ids);
        self.consume(now, PieceKey { commit: number, place })?;
        self.unsealed_pieces += 1;
        self.put_back(&ids)
    }

    /// Deletes a piece, and applies it if its commit has happened. False if it has gone already.
    fn consume(&mut self, now: Timestamp, key: PieceKey) -> Result<bool> {
        if !self.db.stagings.stored.contains(&key) {
            return Ok(false);
        }
        if !key.is_mark() && self.db.stagings.stored.contains(&PieceKey::mark_of(key.commit)) {
            let missing = || Fault::Damaged("a large commit has lost a piece".into());
            let Writes(writes) = format::decode(&self.db.records.piece(key)?.ok_or_else(missing)?)?;
            // Its jobs have their ids, and the mark has seen to its durability.
            self.write_all(now, writes, JobId(0), false)?;
        }
        self.apply(now, Change::Piece(key, None))?;
        Ok(true)
    }

    /// Gives workers those of the jobs that were set aside, and are no longer staged.
    fn put_back(&mut self, ids: &IdSet) -> Result<()> {
        for id in self.db.index.staged.freed_among(ids) {
            let job = self.stored(id)?;
            self.db.index.put_back(&job);
        }
        Ok(())
    }

    /// Finishes one piece of this database's orphans. Returns false if none was left.
    pub(super) fn finish_orphaned_piece(&mut self, now: Timestamp) -> Result<bool> {
        debug_assert!(self.db.stagings.live.is_empty());
        let Some(&key) = self.db.stagings.stored.first() else { return Ok(false) };
        self.unsealed_pieces += 1;
        self.consume(now, key)
    }

    /// For a single server that has indexed its jobs. Does what one batch has room for, and returns
    /// whether no database has an orphan left.
    pub fn finish_some_orphans(&mut self, now: Timestamp) -> Result<bool> {
        while matches!(self.role, ReplicaRole::Single)
            && let Some(database) = self.find_database(|it| !it.stagings.stored.is_empty())
        {
            if !self.has_room_for_piece() {
                return Ok(false);
            }
            self.enter(database);
            self.finish_orphaned_piece(now)?;
        }
        Ok(true)
    }
}
