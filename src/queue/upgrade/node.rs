//! The Raft log of a node of format 1. Its segments and notes are framed as today's are.
//!
//! Each node rewrites its own, and Raft takes two entries with one id to be the same. So an entry's
//! new bytes must not depend on what follows it, which one node may have and another not. That is
//! why all of a round goes in its last piece, and the pieces before are left empty.

use super::LOG;
use super::postcard::{Old, decode, fields, malformed, read, variants};
use crate::queue::cluster::stored::{
    Applied, Entry, IDENTITY, Identity, LogId, Member, Members, Membership, NodeSession, PURGED,
    Proposal, Round, RoundOutput, SessionState, SessionTable, Types, VOTE, Vote,
};
use crate::queue::engine::Change;
use crate::queue::format::{self, Record};
use crate::queue::store::log::scan_segments;
use crate::queue::store::{Fault, Log, Result, files};
use bytes::Bytes;
use openraft::EntryPayload;
use openraft::type_config::alias::{EntryPayloadOf, LeaderIdOf};
use std::collections::BTreeMap;
use std::path::Path;

const SEGMENT_BYTES: u64 = 4 << 20;
/// A larger entry would hold up heartbeats, so a node that lacks it is given a copy of the store.
const MAX_KEPT_ENTRY_BYTES: usize = 4 << 20;

/// Reads through the log, if the directory has one.
pub fn check(directory: &Path) -> Result<()> {
    let folder = directory.join(LOG);
    if files::exists(&folder)? { scan(&folder, |_| Ok(())) } else { Ok(()) }
}

fn scan(folder: &Path, mut visit: impl FnMut(Entry) -> Result<()>) -> Result<()> {
    // A mark that is missing or empty has never been raised.
    let mark = folder.join("SYNCED");
    let bytes = files::exists(&mark)?.then(|| std::fs::read(&mark)).transpose();
    let bytes = bytes.map_err(Fault::at(&mark))?.unwrap_or_default();
    let synced = bytes.first_chunk().copied().map_or(0, u64::from_le_bytes);
    scan_segments(folder, synced, |_, entry| visit(decode(entry)?))?;
    Ok(())
}

fn note<T: Old>(folder: &Path, name: &str) -> Result<Option<T>> {
    files::read_checked(&folder.join(name))?.map(|bytes| decode(&bytes)).transpose()
}

fn copy_note<T: Old + Record>(folder: &Path, name: &str, log: &Log) -> Result<()> {
    if let Some(note) = note::<T>(folder, name)? {
        log.set_note(name, &note)?;
    }
    Ok(())
}

/// Copies the notes and the entries into `log`. `applied` is the last entry that the store has.
/// One up to that which cannot be sent to another node is purged, with all before it.
pub fn rewrite(directory: &Path, applied: Option<LogId>, log: &mut Log) -> Result<()> {
    let folder = directory.join(LOG);
    copy_note::<Identity>(&folder, IDENTITY, log)?;
    copy_note::<Vote>(&folder, VOTE, log)?;
    let mut purged = note::<LogId>(&folder, PURGED)?;
    let mut pieces = RoundPieces::default();
    scan(&folder, |mut entry| {
        let id = entry.log_id;
        let mut can_be_sent = true;
        match &mut entry.payload {
            EntryPayload::Normal(Proposal::Piece { leadership, round, place, is_last, bytes }) => {
                let has_start = pieces.add((*leadership, *round), *place, std::mem::take(bytes));
                if has_start && *is_last {
                    *bytes = format::encode(&decode::<Round>(&pieces.take())?).into();
                }
                // Only the first round of the log can have lost its start, and yet have counted.
                let has_lost_start = !has_start && log.span().is_none();
                can_be_sent = !has_lost_start && bytes.len() <= MAX_KEPT_ENTRY_BYTES;
            }
            _ => pieces = RoundPieces::default(),
        }
        let is_at_most = |last: Option<LogId>| last.is_some_and(|last| id.index <= last.index);
        if is_at_most(purged) {
            return Ok(());
        }
        if !can_be_sent && is_at_most(applied) {
            purged = Some(id);
            return Ok(());
        }
        if log.segment_bytes() >= SEGMENT_BYTES {
            log.roll()?;
        }
        log.append(id.index, &[&format::encode(&entry)], false)
    })?;
    if let Some(purged) = purged {
        log.set_note(PURGED, &purged)?;
        log.purge(purged.index + 1)?;
    }
    Ok(())
}

/// The pieces of one round that have come with nothing between them.
#[derive(Default)]
struct RoundPieces {
    /// Its leadership and number.
    round: (u64, u64),
    pieces: Vec<Bytes>,
}

impl RoundPieces {
    /// Returns whether it has all the pieces before this one.
    fn add(&mut self, round: (u64, u64), place: usize, piece: Bytes) -> bool {
        if place == 0 {
            *self = Self { round, pieces: Vec::new() };
        }
        let follows = (round, place) == (self.round, self.pieces.len());
        if follows {
            self.pieces.push(piece);
        } else {
            self.pieces.clear();
        }
        follows
    }

    fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.pieces).concat()
    }
}

fields!(Identity { node, disk });
fields!(Entry { log_id, payload });
fields!(LogId { leader_id, index });
fields!(LeaderIdOf<Types> { term, node_id });
fields!(Vote { leader_id, committed });
fields!(Member { address, disk });
fields!(Applied { last, members, known, table } with { activated: None });
fields!(SessionTable { leadership, leader, stamps, rounds, last_session, sessions });
fields!(SessionState { node, nonce, handled });
fields!(NodeSession { 0 });
variants!(EntryPayloadOf<Types> { 0 Blank, 1 Normal { 0 }, 2 Membership { 0 } });

variants!(Proposal {
    0 Claim { node, nonce, stamps },
    1 Piece { leadership, round, place, is_last, bytes },
});

variants!(Change {
    0 Insert { 0 },
    1 Take { 0, 1 },
    2 Advance { 0, 1 },
    3 Edit { 0 },
    4 Delete { 0 },
    5 LogError { 0 },
    6 Count { 0, 1 },
    7 SetPolicy { 0, 1 },
    8 RecentTakes { 0, 1, 2 },
    9 ReserveIds { 0 },
    10 Sweep { queue, outcome, oldest },
});

/// Outcomes and signals follow the session table. They were for clients that have since gone.
impl Old for Round {
    fn read(input: &mut &[u8]) -> Result<Self> {
        let (now, changes, table) = (read(input)?, read(input)?, read(input)?);
        Ok(Self {
            now,
            changes,
            output: RoundOutput { table, outputs: Vec::new(), signals: Vec::new() },
        })
    }
}

impl Old for Membership {
    fn read(input: &mut &[u8]) -> Result<Self> {
        let (voters, nodes): (_, BTreeMap<u64, Member>) = read(input)?;
        Self::new(voters, nodes).map_err(malformed)
    }
}

impl Old for Members {
    fn read(input: &mut &[u8]) -> Result<Self> {
        Ok(Self::new(read(input)?, read(input)?))
    }
}
