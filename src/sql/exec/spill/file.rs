//! Runs of records in a temporary file.
//!
//! The file has no name, so its space comes back when the query ends, and after a crash too.
//! A record is the lengths of its key and its value, as varints, and then the two.

use super::quota::too_big;
use super::{Quota, Record};
use crate::sql::exec::encoding::{decode, encode};
use crate::sql::refusal::{Refusal, Result};
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

const WRITE_BYTES: usize = 64 << 10;
/// Two varints of 32 bits.
const MAX_HEADER_BYTES: usize = 10;

/// Where queries may spill, and how much.
#[derive(Clone)]
pub struct SpillDir {
    pub path: Arc<Path>,
    pub quota: Arc<Quota>,
    /// Counts a write against the disk's room. `false` if it would enter the store's reserve.
    pub admit: Arc<dyn Fn(u64) -> bool + Send + Sync>,
}

fn failed(error: std::io::Error) -> Refusal {
    too_big(format!("It could not spill to disk: {error}."))
}

/// One operator's runs, which share a file. The file is made when the first is written.
pub struct Runs {
    dir: SpillDir,
    file: Option<Arc<File>>,
    /// The bytes in the file, all of which are counted in the quota.
    file_bytes: usize,
    unwritten: Vec<u8>,
    finished: Vec<Range<usize>>,
}

impl Runs {
    pub fn new(dir: SpillDir) -> Self {
        Self { dir, file: None, file_bytes: 0, unwritten: Vec::new(), finished: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.finished.len()
    }

    pub fn is_empty(&self) -> bool {
        self.finished.is_empty()
    }

    /// Adds to the current run, whose keys must not decrease.
    pub fn push(&mut self, Record { key, value }: Record<'_>) -> Result<()> {
        encode(&(key.len(), value.len()), &mut self.unwritten)?;
        self.unwritten.extend_from_slice(key);
        self.unwritten.extend_from_slice(value);
        if self.unwritten.len() >= WRITE_BYTES {
            self.write()?;
        }
        Ok(())
    }

    pub fn finish_run(&mut self) -> Result<()> {
        self.write()?;
        self.unwritten = Vec::new();
        let start = self.finished.last().map_or(0, |run| run.end);
        self.finished.push(start..self.file_bytes);
        Ok(())
    }

    fn write(&mut self) -> Result<()> {
        let SpillDir { path, quota, admit } = &self.dir;
        if !admit(self.unwritten.len() as u64) {
            return Err(too_big("The disk has no room to spill to, beyond its reserve.".into()));
        }
        if !quota.try_take(self.unwritten.len(), 0) {
            let detail =
                format!("Queries have spilled {} bytes, and may spill no more.", quota.used());
            return Err(too_big(detail));
        }
        self.file_bytes += self.unwritten.len();
        let file = match &self.file {
            Some(file) => file,
            None => {
                std::fs::create_dir_all(path).map_err(failed)?;
                self.file.insert(Arc::new(tempfile::tempfile_in(path).map_err(failed)?))
            }
        };
        file.as_ref().write_all(&self.unwritten).map_err(failed)?;
        self.unwritten.clear();
        Ok(())
    }

    /// A reader of each run, in the order that they were written, each before its first record.
    pub(super) fn readers(&self, read_bytes: usize) -> Vec<RunReader> {
        let Some(file) = &self.file else { return Vec::new() };
        let reader = |run: &Range<usize>| RunReader {
            file: file.clone(),
            unread: run.clone(),
            read_bytes,
            buffer: Vec::new(),
            key: 0..0,
            end: 0,
        };
        self.finished.iter().map(reader).collect()
    }
}

impl Drop for Runs {
    fn drop(&mut self) {
        self.dir.quota.give_back(self.file_bytes);
    }
}

/// Reads one run, and lends each record from its buffer.
pub(super) struct RunReader {
    file: Arc<File>,
    unread: Range<usize>,
    read_bytes: usize,
    buffer: Vec<u8>,
    /// Where the current record's key is in the buffer. Its value follows, up to `end`.
    key: Range<usize>,
    end: usize,
}

impl RunReader {
    pub fn record(&self) -> Record<'_> {
        Record { key: &self.buffer[self.key.clone()], value: &self.buffer[self.key.end..self.end] }
    }

    pub fn buffer_bytes(&self) -> usize {
        self.buffer.capacity()
    }

    /// Moves to the next record. `false` if there is none.
    pub fn advance(&mut self) -> Result<bool> {
        self.fill(MAX_HEADER_BYTES)?;
        let mut rest = &self.buffer[self.end..];
        if rest.is_empty() {
            return Ok(false);
        }
        let (key_len, value_len): (usize, usize) = decode(&mut rest)?;
        self.end = self.buffer.len() - rest.len();
        let record_len = key_len.saturating_add(value_len);
        self.fill(record_len)?;
        if self.buffer.len() - self.end < record_len {
            return Err(failed(std::io::ErrorKind::UnexpectedEof.into()));
        }
        self.key = self.end..self.end + key_len;
        self.end += record_len;
        Ok(true)
    }

    /// Reads until the buffer has `wanted` bytes after `end`, or the run has no more.
    fn fill(&mut self, wanted: usize) -> Result<()> {
        let kept = self.buffer.len() - self.end;
        if kept >= wanted || self.unread.is_empty() {
            return Ok(());
        }
        self.buffer.drain(..self.end);
        self.end = 0;
        let more = (wanted.max(self.read_bytes) - kept).min(self.unread.len());
        self.buffer.reserve_exact(more);
        self.buffer.resize(kept + more, 0);
        let offset = self.unread.start as u64;
        self.file.read_exact_at(&mut self.buffer[kept..], offset).map_err(failed)?;
        self.unread.start += more;
        Ok(())
    }
}
