//! The bytes of a backup: a line that names the format, then entries, of which the last is `End`.
//!
//! An entry is its length, its record, and a checksum. That takes in the checksum before it, so
//! no entry can be lost, repeated or moved unnoticed.

use super::{Fault, Result};
use crate::queue::format;
use crate::queue::job::{
    Activity, AuditRow, Epoch, FlowState, JobError, JobId, Period, Progress, Spec, StepState,
    Subject, Timestamp,
};
use crate::queue::policy::{Database, Policy};
use std::io::{self, Read};
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const TITLE: &str = "jobwire backup format ";
pub const VERSION: u32 = 2;
/// A job has three documents of 16 MiB at most.
const MAX_ENTRY_BYTES: u32 = 64 << 20;

/// One item of a backup. None is of an index, as a restore builds those anew.
#[derive(Debug)]
pub enum Entry {
    Start {
        epoch: Epoch,
        id_ceiling: u64,
        /// How many jobs to expect. A salvage may find fewer.
        jobs: u64,
    },
    Policy(Policy),
    RecentTakes(Subject, Timestamp, u32),
    /// In order of id, with their long fields.
    Job(u64, Arc<Spec>, Progress),
    /// They follow their job.
    Error(JobError),
    History(Period, Activity),
    /// Flows follow all jobs. They count deleted jobs too, which a restore cannot.
    Flow(Arc<str>, FlowState),
    /// A step or a signal. They follow their flow.
    Step {
        flow: Arc<str>,
        name: Arc<str>,
        step: StepState,
    },
    /// A step that has been revived, whose failure's cancelled jobs are not all pending again yet.
    Reviving {
        flow: Arc<str>,
        step: Arc<str>,
    },
    Audit(AuditRow),
    /// The entries that follow are this database's. Those before the first are the default one's.
    Database(Database),
    End,
}

/// Turns entries into the bytes of one backup, and so must be given them in order.
#[derive(Default)]
pub struct Packer {
    /// `None` before the first entry.
    checksum: Option<u64>,
}

impl Packer {
    /// The first entry comes with the line that names the format.
    pub fn pack(&mut self, entry: &Entry) -> Vec<u8> {
        let title =
            if self.checksum.is_none() { format!("{TITLE}{VERSION}\n") } else { String::new() };
        let record = &format::encode(entry);
        let checksum = self.checksum.insert(xxh3_64_with_seed(record, self.checksum.unwrap_or(0)));
        let length = (record.len() as u32).to_le_bytes();
        [title.as_bytes(), &length, record, &checksum.to_le_bytes()].concat()
    }
}

/// Reads the first line, and gives the version that it names.
pub fn read_version(input: &mut impl Read) -> Result<u32> {
    let mut line = Vec::new();
    input.take(TITLE.len() as u64 + 2).read_to_end(&mut line).map_err(unreadable)?;
    match line.strip_prefix(TITLE.as_bytes()) {
        Some(&[digit @ b'1'..=b'9', b'\n']) => Ok(u32::from(digit - b'0')),
        _ => Err(Fault::BadBackup("it does not start as a jobwire backup does".into())),
    }
}

/// The entries from the first line to `End`, each given only once it has been checked.
/// The caller must stop at the first error.
pub fn unpack(
    mut input: impl Read,
    decode: fn(&[u8]) -> Result<Entry>,
) -> impl Iterator<Item = Result<Entry>> {
    let mut record = Vec::new();
    let mut checksum = 0;
    let mut count = 0_u64;
    let mut last_job = 0;
    let mut next = move || {
        count += 1;
        let bad = |what| Fault::BadBackup(format!("entry {count} {what}"));
        let (mut length, mut stated) = ([0; 4], [0; 8]);
        input.read_exact(&mut length).map_err(unreadable)?;
        let length = u32::from_le_bytes(length);
        if length > MAX_ENTRY_BYTES {
            return Err(bad("is too long"));
        }
        record.clear();
        input.by_ref().take(u64::from(length)).read_to_end(&mut record).map_err(unreadable)?;
        input.read_exact(&mut stated).map_err(unreadable)?;
        checksum = xxh3_64_with_seed(&record, checksum);
        if stated != checksum.to_le_bytes() {
            return Err(bad("fails its checksum"));
        }
        let entry = decode(&record).map_err(|fault| match fault {
            Fault::TooNew(_) => fault,
            _ => bad("cannot be read"),
        });
        match entry? {
            entry if matches!(entry, Entry::Start { .. }) != (count == 1) => {
                Err(bad("is out of place"))
            }
            Entry::Job(id, ..)
                if id <= std::mem::replace(&mut last_job, id) || id >= JobId::LIMIT =>
            {
                Err(bad("is out of place"))
            }
            Entry::Database(database) if !(1..JobId::LIMIT).contains(&database.id.0) => {
                Err(bad("is out of place"))
            }
            entry @ Entry::Database(_) => {
                last_job = 0;
                Ok(Some(entry))
            }
            Entry::End if input.read(&mut stated).map_err(unreadable)? > 0 => {
                Err(bad("is the last, but more follows"))
            }
            Entry::End => Ok(None),
            entry => Ok(Some(entry)),
        }
    };
    std::iter::from_fn(move || next().transpose()).fuse()
}

fn unreadable(cause: io::Error) -> Fault {
    match cause.kind() {
        io::ErrorKind::UnexpectedEof => Fault::BadBackup("it is cut short".into()),
        _ => Fault::File { path: "the backup".into(), cause },
    }
}
