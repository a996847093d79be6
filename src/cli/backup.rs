//! `jobwire backup`: streams a backup from a running server, and decodes each entry on the way.
//!
//! A file is written under a temporary name, synced, and then renamed. So a backup that fails
//! leaves any older one as it was.

use super::counter::JobCounter;
use crate::queue::offline::{self, Entry, Packer};
use crate::tools::remote::{self, Remote};
use anyhow::{Context, Result, ensure};
use bytes::{Buf, Bytes};
use futures::StreamExt;
use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  jobwire backup monday.backup
  jobwire backup --url postgres://ada@queue.example.com:7432 - | zstd > monday.backup.zst")]
pub struct Options {
    /// Where to save it, or - for stdout. An older file is replaced once the new one is whole
    file: PathBuf,

    #[command(flatten)]
    server: Remote,
}

/// A backup that is being written. Only its owner can read it, as it holds payloads and verifiers.
pub struct Output {
    packer: Packer,
    out: BufWriter<Box<dyn Write>>,
    /// The temporary file, and the path that it is to have. `None` for stdout.
    draft: Option<(NamedTempFile, PathBuf)>,
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

impl Output {
    pub fn create(path: &Path) -> Result<Self> {
        let (out, draft): (Box<dyn Write>, _) = if path == "-" {
            ensure!(
                !io::stdout().is_terminal(),
                "a backup is binary, so send it to a file or a pipe"
            );
            (Box::new(io::stdout()), None)
        } else {
            let is_plain = path.symlink_metadata().map_or(true, |old| old.is_file());
            ensure!(is_plain, "{} is not a plain file; give - to write to stdout", path.display());
            let draft = NamedTempFile::new_in(folder(path))
                .with_context(|| format!("cannot write {}", path.display()))?;
            (Box::new(draft.reopen()?), Some((draft, path.to_owned())))
        };
        Ok(Self { packer: Packer::default(), out: BufWriter::with_capacity(1 << 20, out), draft })
    }

    pub fn add(&mut self, entry: &Entry) -> Result<()> {
        self.out.write_all(&self.packer.pack(entry)).context("cannot write the backup")
    }

    /// To be called after the last entry.
    pub fn finish(mut self) -> Result<()> {
        let finish = || {
            self.out.flush()?;
            let Some((draft, path)) = self.draft else { return Ok(()) };
            draft.as_file().sync_all()?;
            draft.persist(&path)?;
            File::open(folder(&path))?.sync_all()
        };
        finish().context("cannot write the backup")
    }
}

/// Reads what a function gives, until it gives `None`.
struct Chunks<F> {
    next_chunk: F,
    unread: Bytes,
}

impl<F: FnMut() -> Option<io::Result<Bytes>>> Read for Chunks<F> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty()
            && let Some(chunk) = (self.next_chunk)()
        {
            self.unread = chunk?;
        }
        (&mut self.unread).reader().read(out)
    }
}

pub fn run(options: &Options) -> Result<()> {
    let mut output = Output::create(&options.file)?;
    let runtime = remote::event_loop()?;
    let connection = runtime.block_on(options.server.endpoint("backup")?.connect())?;
    let client = &connection.client;
    let mut stream = Box::pin(
        runtime.block_on(client.copy_out("BACKUP TO STDOUT")).context("the server refused")?.fuse(),
    );
    let described = |error: tokio_postgres::Error| {
        io::Error::other(format!("{:#}", anyhow::Error::from(error)))
    };
    let input = Chunks {
        next_chunk: || runtime.block_on(stream.next()).map(|chunk| chunk.map_err(described)),
        unread: Bytes::new(),
    };
    let counter = JobCounter::new()?;
    for entry in offline::unpack_backup(input)?.chain([Ok(Entry::End)]) {
        let entry = entry?;
        counter.note(&entry);
        output.add(&entry)?;
    }
    output.finish()?;
    eprintln!("saved {}", counter.finish());
    Ok(())
}
