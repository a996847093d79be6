//! The bytes of a backup: a line that names the format, then entries, of which the last is `End`.
//!
//! An entry is its length, its record, and a checksum. That takes in the checksum before it, so
//! no entry can be lost, repeated or moved unnoticed.

use super::{Fault, Result, record};
use crate::job::{Activity, Epoch, JobError, JobId, Period, Progress, Spec, Subject, Timestamp};
use crate::policy::Policy;
use serde::{Deserialize, Serialize};
use std::io::{self, Read};
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const TITLE: &[u8; 24] = b"jobwire backup format 1\n";
/// A job has three documents of 16 MiB at most.
const MAX_ENTRY_BYTES: u32 = 64 << 20;

/// It holds no index, as a restore builds those anew.
#[derive(Debug, Serialize, Deserialize)]
pub enum Entry {
    Start {
        epoch: Epoch,
        id_ceiling: u64,
        /// How many jobs to expect. A salvage may find fewer.
        jobs: u64,
    },
    Policy(Policy),
    Pace(Subject, Timestamp, u32),
    /// In order of id, with their long fields.
    Job(u64, Arc<Spec>, Progress),
    /// They follow their job.
    Error(JobError),
    History(Period, Activity),
    End,
}

#[derive(Default)]
pub struct Packer {
    /// `None` before the first entry.
    checksum: Option<u64>,
}

impl Packer {
    pub fn pack(&mut self, entry: &Entry) -> Result<Vec<u8>> {
        let title = if self.checksum.is_none() { &TITLE[..] } else { &[] };
        let record = &record::encode(entry)?;
        let checksum = self.checksum.insert(xxh3_64_with_seed(record, self.checksum.unwrap_or(0)));
        Ok([title, &(record.len() as u32).to_le_bytes(), record, &checksum.to_le_bytes()].concat())
    }
}

/// The entries before `End`, each given only once it has been checked. Stop at the first error.
pub fn unpack(mut input: impl Read) -> Result<impl Iterator<Item = Result<Entry>>> {
    let mut title = Vec::new();
    input.by_ref().take(TITLE.len() as u64).read_to_end(&mut title).map_err(unreadable)?;
    match title.strip_prefix(&TITLE[..TITLE.len() - 2]) {
        _ if title == TITLE => {}
        Some([version @ b'2'..=b'9', b'\n']) => {
            return Err(Fault::UnknownFormat {
                what: "the backup".into(),
                found: char::from(*version).into(),
            });
        }
        _ => return Err(Fault::BadBackup("it does not start as a jobwire backup does".into())),
    }
    let (mut record, mut checksum, mut count, mut last_job) = (Vec::new(), 0, 0_u64, 0);
    let mut next = move || {
        count += 1;
        let bad = |what| Fault::BadBackup(format!("entry {count} {what}"));
        let (mut length, mut stated) = ([0; 4], [0; 8]);
        input.read_exact(&mut length).map_err(unreadable)?;
        let length = Some(u32::from_le_bytes(length)).filter(|&bytes| bytes <= MAX_ENTRY_BYTES);
        record.clear();
        let mut part = input.by_ref().take(length.ok_or_else(|| bad("is too long"))?.into());
        part.read_to_end(&mut record)
            .and_then(|_| input.read_exact(&mut stated))
            .map_err(unreadable)?;
        checksum = xxh3_64_with_seed(&record, checksum);
        if stated != checksum.to_le_bytes() {
            return Err(bad("fails its checksum"));
        }
        match record::decode(&record).map_err(|_| bad("cannot be read"))? {
            entry if matches!(entry, Entry::Start { .. }) != (count == 1) => {
                Err(bad("is out of place"))
            }
            Entry::Job(id, ..)
                if id <= std::mem::replace(&mut last_job, id) || id >= JobId::LIMIT =>
            {
                Err(bad("is out of place"))
            }
            Entry::End if input.read(&mut stated).map_err(unreadable)? > 0 => {
                Err(bad("is the last, but more follows"))
            }
            Entry::End => Ok(None),
            entry => Ok(Some(entry)),
        }
    };
    Ok(std::iter::from_fn(move || next().transpose()).fuse())
}

fn unreadable(cause: io::Error) -> Fault {
    match cause.kind() {
        io::ErrorKind::UnexpectedEof => Fault::BadBackup("it is cut short".into()),
        _ => Fault::File { path: "the backup".into(), cause },
    }
}
