//! The keys of the tree. Each starts with a tag, and numbers are big-endian.
//!
//! These are the keys of the default database. Another's have the high bit of the tag set, and the
//! database's number after it: see [`scoped`].

use super::claims::Claim;
use super::{Fault, Result};
use crate::queue::job::{
    AuditRow, BlobField, DatabaseId, JobId, Outcome, Period, QueueName, Subject, Timestamp,
};
use crate::queue::policy::PolicyKey;
use itertools::Itertools;
use sha2::{Digest, Sha256};
use std::borrow::Cow;

/// `b id field`: a text too long for its job's record.
pub const BLOB: u8 = b'b';
/// `e id sequence`: a row of `job_errors`.
pub const ERROR: u8 = b'e';
/// `f flow 0`: a flow. `f flow 0 step 0`: a step or a signal of it. See `flow_keys`.
pub const FLOW: u8 = b'f';
/// `g flow 0 kind step 0 id`: a link from a step to a job.
pub const LINK: u8 = b'g';
/// `i commit place`: a piece of a large commit, or its mark. See `pieces`.
pub const PIECE: u8 = b'i';
/// `j id 0`: a job as it was enqueued or last edited. `j id 1`: its progress, if it has any.
pub const JOB: u8 = b'j';
/// `k outcome queue time range`: the kept jobs of an id range whose retention starts at that time.
pub const FINISHED: u8 = b'k';
/// `l range`: which ids of a range are unfinished jobs.
pub const LIVE: u8 = b'l';
/// `m minute queue type`: a row of `job_history`.
pub const HISTORY: u8 = b'm';
/// `n flow 0` and `n flow 0 step 0`: work on a flow that has yet to be done.
pub const CHORE: u8 = b'n';
/// `o id`: a dead job that halts its strand, and that strand.
pub const HALT: u8 = b'o';
/// `p kind name`: a user, a database, a queue's or a type's settings, a strand rule or a cron.
pub const POLICY: u8 = b'p';
/// `q queue`: counts of the queue's kept jobs, and where their clean-up stands.
pub const TALLY: u8 = b'q';
/// `r kind name 0 time`: takes that count against the rate limit of a queue, a type or a strand.
pub const RECENT_TAKES: u8 = b'r';
/// The header's whole key.
pub const HEADER: [u8; 2] = [b's', 0];
/// How far a cluster's log has been applied.
pub const APPLIED: [u8; 2] = [b's', 1];
/// What `s 2 database` starts with: a database that has been dropped, and still has keys.
pub const DROPPED: [u8; 2] = [b's', 2];
/// `t time digest`: a row of `audit_log`.
pub const AUDIT: u8 = b't';
/// `u digest`: the ids of the jobs that claim a unique key.
pub const UNIQUE: u8 = b'u';
/// `v digest`: the time of the last row of `audit_log` that a statement has.
pub const LAST_AUDIT: u8 = b'v';
/// `w range part`: what the jobs of a range of ids can be found by. See `summary`.
pub const SUMMARY: u8 = b'w';
/// `x range`: when a job of the range last failed.
pub const LAST_FAILURE: u8 = b'x';
/// `y number`: what one commit has added to many rows of `job_history`. See `history`.
pub const INCREMENT: u8 = b'y';

/// Every tag is in this range.
pub const TAGS: std::ops::RangeInclusive<u8> = b'a'..=b'z';
/// Is set in the tags of all databases but the default.
const SCOPED: u8 = 0x80;
const SCOPE_BYTES: usize = 9;

pub const SPEC_PART: u8 = 0;
pub const PROGRESS_PART: u8 = 1;

/// A shard holds keys of one family. Each kind of key that can be numerous is its own, so that new
/// ids extend the last shard of their kind. The rest, which most commits write, share one.
pub fn family(key: &[u8]) -> u8 {
    match key.first() {
        Some(&tag)
            if matches!(tag & !SCOPED, BLOB | ERROR | FLOW | LINK | PIECE | JOB | UNIQUE) =>
        {
            tag
        }
        tag => FINISHED | tag.map_or(0, |tag| tag & SCOPED),
    }
}

/// A database's key as the tree has it. The tag stays in front, so that small databases share shards.
pub fn scoped(database: DatabaseId, key: &[u8]) -> Cow<'_, [u8]> {
    match key.split_first() {
        Some((tag, rest)) if database != DatabaseId::DEFAULT => {
            [&[tag | SCOPED][..], &database.0.to_be_bytes(), rest].concat().into()
        }
        _ => key.into(),
    }
}

/// The inverse of [`scoped`], for a key that is not the default database's.
pub fn unscoped(key: &[u8]) -> Result<Vec<u8>> {
    let (scope, rest) = key.split_at_checked(SCOPE_BYTES).ok_or_else(|| malformed(key))?;
    Ok([&[scope[0] & !SCOPED], rest].concat())
}

/// A database's keys with this tag lie between these two, neither of which is a key.
pub fn span(database: DatabaseId, tag: u8) -> [Vec<u8>; 2] {
    match database {
        DatabaseId::DEFAULT => [vec![tag], vec![tag + 1]],
        DatabaseId(id) => [id, id + 1].map(|id| scoped(DatabaseId(id), &[tag]).into_owned()),
    }
}

/// The headers of all databases but the default lie between these two.
pub const OTHER_HEADERS: [[u8; 1]; 2] = [[HEADER[0] | SCOPED], [(HEADER[0] + 1) | SCOPED]];

pub fn dropped(database: DatabaseId) -> Vec<u8> {
    [&DROPPED[..], &database.0.to_be_bytes()].concat()
}

/// What the keys of a time start with.
pub fn audit_at(at: Timestamp) -> Vec<u8> {
    [&[AUDIT][..], &(at.0 ^ i64::MIN).to_be_bytes()].concat()
}

/// The key that the row has if it is the first of its repeats, at `at`.
pub fn audit(at: Timestamp, row: &AuditRow) -> Vec<u8> {
    [&audit_at(at), &last_audit(row)[1..]].concat()
}

/// Users choose the text, and one that collided would hide a statement, so the hash is a
/// cryptographic one.
pub fn last_audit(row: &AuditRow) -> Vec<u8> {
    let AuditRow { user, command, relation, statement, rest_digest, .. } = row;
    let rest = rest_digest.map(|digest| digest.to_string()).unwrap_or_default();
    let names = [user, relation].map(|name| name.as_deref().unwrap_or_default());
    let digest = Sha256::digest(names.into_iter().chain([&**command, statement, &rest]).join("\0"));
    [&[LAST_AUDIT], &digest[..16]].concat()
}

fn tagged(tag: u8, number: u64, last: u8) -> [u8; 10] {
    let mut key = [tag; 10];
    key[1..9].copy_from_slice(&number.to_be_bytes());
    key[9] = last;
    key
}

pub fn spec(id: JobId) -> [u8; 10] {
    tagged(JOB, id.0, SPEC_PART)
}

pub fn progress(id: JobId) -> [u8; 10] {
    tagged(JOB, id.0, PROGRESS_PART)
}

/// The id in the key of a job's record, and which of its two parts that is.
pub fn job_part(key: &[u8]) -> Option<(JobId, u8)> {
    let [_, id @ .., part] = <[u8; 10]>::try_from(key).ok()?;
    Some((JobId(u64::from_be_bytes(id)), part))
}

/// The job whose spec has this key in the tree, in whichever database.
pub fn spec_id(key: &[u8]) -> Option<JobId> {
    let [id @ .., part] = *key.last_chunk::<9>()?;
    (key[0] & !SCOPED == JOB && part == SPEC_PART).then(|| JobId(u64::from_be_bytes(id)))
}

pub fn blob(id: JobId, field: BlobField) -> [u8; 10] {
    tagged(BLOB, id.0, field as u8)
}

pub fn error(id: JobId, sequence: u32) -> Vec<u8> {
    [&[ERROR][..], &id.0.to_be_bytes(), &sequence.to_be_bytes()].concat()
}

/// What the keys of a minute start with.
pub fn history_at(minute: Timestamp) -> Vec<u8> {
    [&[HISTORY][..], &(minute.0 ^ i64::MIN).to_be_bytes()].concat()
}

/// Replaces what `key` holds, so that a commit with many rows needs only one buffer.
pub fn write_history(period: &Period, key: &mut Vec<u8>) {
    key.clear();
    key.push(HISTORY);
    key.extend((period.minute.0 ^ i64::MIN).to_be_bytes());
    key.extend(period.queue.as_str().as_bytes());
    key.push(0);
    key.extend(period.kind.as_bytes());
}

pub fn increment(number: u64) -> [u8; 9] {
    let [key @ .., _] = tagged(INCREMENT, number, 0);
    key
}

pub fn history_period(key: &[u8]) -> Result<Period> {
    let names = key.get(9..).and_then(|names| str::from_utf8(names).ok()?.split_once('\0'));
    let (queue, kind) = names.ok_or_else(|| malformed(key))?;
    Ok(Period {
        minute: Timestamp(number(key)?.cast_signed() ^ i64::MIN),
        queue: queue.into(),
        kind: kind.into(),
    })
}

pub fn policy(key: &PolicyKey) -> Vec<u8> {
    [&[POLICY, key.kind as u8], key.name.as_bytes()].concat()
}

pub fn unique(claim: Claim) -> [u8; 17] {
    let mut key = [UNIQUE; 17];
    key[1..].copy_from_slice(&claim.0.to_be_bytes());
    key
}

pub fn recent_takes(subject: &Subject, at: Timestamp) -> Vec<u8> {
    let (kind, name) = match subject {
        Subject::Queue(queue) => (0, &queue.0),
        Subject::Strand(strand) => (1, strand),
        Subject::Type(kind) => (2, kind),
    };
    [&[RECENT_TAKES, kind], name.as_bytes(), &[0], &(at.0 ^ i64::MIN).to_be_bytes()].concat()
}

pub fn subject_and_time(key: &[u8]) -> Result<(Subject, Timestamp)> {
    let parts = key.split_last_chunk().and_then(|(rest, time)| match rest {
        [_, 0, name @ .., 0] => Some((Subject::Queue(str::from_utf8(name).ok()?.into()), time)),
        [_, 1, name @ .., 0] => Some((Subject::Strand(str::from_utf8(name).ok()?.into()), time)),
        [_, 2, name @ .., 0] => Some((Subject::Type(str::from_utf8(name).ok()?.into()), time)),
        _ => None,
    });
    let (subject, time) = parts.ok_or_else(|| malformed(key))?;
    Ok((subject, Timestamp(i64::from_be_bytes(*time) ^ i64::MIN)))
}

pub fn live(range: u64) -> [u8; 9] {
    let [key @ .., _] = tagged(LIVE, range, 0);
    key
}

pub fn summary(range: u64, part: u8) -> [u8; 10] {
    tagged(SUMMARY, range, part)
}

pub fn last_failure(range: u64) -> [u8; 9] {
    let [key @ .., _] = tagged(LAST_FAILURE, range, 0);
    key
}

pub fn halt(id: JobId) -> [u8; 10] {
    tagged(HALT, id.0, 0)
}

pub fn tally(queue: &QueueName) -> Vec<u8> {
    [&[TALLY], queue.as_str().as_bytes()].concat()
}

/// Bounds an entry, which clean-up rewrites as it goes, when a million jobs finish at once.
pub fn finished_range(id: JobId) -> u64 {
    id.0 / 4096
}

pub fn finished(queue: &QueueName, outcome: Outcome, at: Timestamp, range: u64) -> Vec<u8> {
    // With the sign bit flipped, times sort as their bytes do. No name holds a zero byte.
    let time = (at.0 ^ i64::MIN).to_be_bytes();
    [&[FINISHED, outcome as u8], queue.as_str().as_bytes(), &[0], &time, &range.to_be_bytes()]
        .concat()
}

/// The id or range that follows the tag.
pub fn number(key: &[u8]) -> Result<u64> {
    let bytes = key.get(1..).and_then(<[u8]>::first_chunk).ok_or_else(|| malformed(key))?;
    Ok(u64::from_be_bytes(*bytes))
}

pub fn finished_time(key: &[u8]) -> Result<Timestamp> {
    let bytes =
        key.last_chunk::<16>().and_then(|tail| tail.first_chunk()).ok_or_else(|| malformed(key))?;
    Ok(Timestamp(i64::from_be_bytes(*bytes) ^ i64::MIN))
}

pub fn tally_queue(key: &[u8]) -> Result<QueueName> {
    let name = key.get(1..).and_then(|name| str::from_utf8(name).ok());
    name.map(QueueName::from).ok_or_else(|| malformed(key))
}

pub fn malformed(key: &[u8]) -> Fault {
    Fault::Damaged(format!("the key {} is malformed or out of place", key.escape_ascii()))
}
