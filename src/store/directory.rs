//! The data directory, and the small files in it that fjall does not own.
//!
//! fjall silently drops whatever follows a damaged page of its journal, and truncates the file.
//! So a mark outside the journal says how far it reached, and a start after an unclean stop
//! copies the journals aside before fjall sees them.

use super::{Fault, Result};
use std::fs::{self, File, TryLockError};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

const FORMAT_TEXT: &str = "jobwire data format 1\n";

const FORMAT: &str = "FORMAT";
const LOCK: &str = "LOCK";
/// The number of a commit that is known to be on disk, and its complement as a check.
const SYNCED: &str = "SYNCED";
/// Present from a start until a clean stop.
const RUNNING: &str = "RUNNING";
/// Says what is wrong with the data, and stops every start.
const DAMAGED: &str = "DAMAGED";
const STORE: &str = "store";
const JOURNAL_COPY: &str = "journal-copy";
/// Where something is built before it is renamed into place.
const PARTIAL: &str = "partial";

pub struct Directory {
    path: PathBuf,
    synced: File,
    _lock: File,
}

impl Directory {
    /// Creates the directory if need be, locks it, and checks its format.
    pub fn open(path: &Path) -> Result<Self> {
        create_private(path).map_err(Fault::at(path))?;
        let is_new = || Ok::<_, Fault>(!exists(&path.join(FORMAT))?);
        if is_new()? && holds_other_files(path).map_err(Fault::at(path))? {
            return Err(Fault::Foreign(path.to_owned()));
        }
        let lock = open_file(&path.join(LOCK), true)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Fault::Locked(path.to_owned()),
            TryLockError::Error(cause) => Fault::at(path)(cause),
        })?;
        let is_new = is_new()?;
        if !is_new {
            check_format(path)?;
        }
        let synced = open_file(&path.join(SYNCED), is_new)?;
        let directory = Self { path: path.to_owned(), synced, _lock: lock };
        if is_new {
            directory.record_synced(0)?;
            directory.synced.sync_all().map_err(Fault::at(path))?;
            directory.write_durably(FORMAT, FORMAT_TEXT)?;
        }
        Ok(directory)
    }

    /// Readies the store's folder for opening, and returns it.
    pub fn begin_run(&self) -> Result<PathBuf> {
        let store = self.path.join(STORE);
        let (marker, copy) = (self.path.join(DAMAGED), self.path.join(JOURNAL_COPY));
        if exists(&marker)? {
            let cause = fs::read_to_string(&marker).map_err(Fault::at(&marker))?;
            return Err(Fault::Damaged(format!(
                "{} (noted in {})",
                cause.trim(),
                marker.display()
            )));
        }
        // A copy that is already there is from before a recovery that did not finish.
        if exists(&self.path.join(RUNNING))? && exists(&store)? && !exists(&copy)? {
            self.copy_journals(&store, &copy).map_err(Fault::at(&copy))?;
        }
        self.write_durably(RUNNING, "")?;
        Ok(store)
    }

    /// Creates the store under another name first, as fjall cannot open a half-made one.
    pub fn create_store(&self, create: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let partial = self.fresh_partial().map_err(Fault::at(&self.path))?;
        create(&partial)?;
        self.put_in_place(&partial, &self.path.join(STORE)).map_err(Fault::at(&self.path))
    }

    pub fn synced_commit(&self) -> Result<u64> {
        let path = self.path.join(SYNCED);
        match fs::read(&path).map_err(Fault::at(&path))?.as_chunks() {
            (&[commit, check], []) if commit == check.map(|byte| !byte) => {
                Ok(u64::from_le_bytes(commit))
            }
            _ => Err(Fault::Damaged(format!("{} cannot be read", path.display()))),
        }
    }

    /// Not synced itself: after a power cut the mark may lag, which only makes it check less.
    pub fn record_synced(&self, commit: u64) -> Result<()> {
        let mut file = &self.synced;
        let mark = [commit.to_le_bytes(), (!commit).to_le_bytes()];
        let written = file.rewind().and_then(|()| file.write_all(mark.as_flattened()));
        written.map_err(Fault::at(&self.path))
    }

    /// Leaves a marker if `fault` is damage, since opening the store may have erased the signs.
    pub fn record_fault(&self, fault: Fault) -> Fault {
        if let Fault::Damaged(cause) = &fault
            && let Err(failure) = self.write_durably(DAMAGED, cause)
        {
            tracing::error!("could not note the damage: {failure}");
        }
        fault
    }

    /// The data has been checked, so the copy of the journals has no more use.
    pub fn record_verified(&self) -> Result<()> {
        remove_tree(&self.path.join(JOURNAL_COPY)).map_err(Fault::at(&self.path))
    }

    pub fn record_clean_stop(&self) -> Result<()> {
        let stopped =
            self.synced.sync_all().and_then(|()| fs::remove_file(self.path.join(RUNNING)));
        stopped.map_err(Fault::at(&self.path))
    }

    fn copy_journals(&self, store: &Path, copy: &Path) -> io::Result<()> {
        let partial = self.fresh_partial()?;
        for entry in fs::read_dir(store)? {
            let entry = entry?;
            if entry.path().extension().is_some_and(|extension| extension == "jnl") {
                fs::copy(entry.path(), partial.join(entry.file_name()))?;
            }
        }
        self.put_in_place(&partial, copy)
    }

    fn write_durably(&self, name: &str, text: &str) -> Result<()> {
        let write = || {
            let draft = self.fresh_partial()?.join(name);
            let mut file = File::create(&draft)?;
            file.write_all(text.as_bytes())?;
            file.sync_all()?;
            self.put_in_place(&draft, &self.path.join(name))?;
            remove_tree(&self.path.join(PARTIAL))
        };
        write().map_err(Fault::at(&self.path))
    }

    fn fresh_partial(&self) -> io::Result<PathBuf> {
        let partial = self.path.join(PARTIAL);
        remove_tree(&partial)?;
        fs::create_dir(&partial)?;
        Ok(partial)
    }

    fn put_in_place(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)?;
        File::open(&self.path)?.sync_all()
    }
}

/// Payloads are often private, so only the owner may enter a directory that is made here.
fn create_private(path: &Path) -> io::Result<()> {
    if path.try_exists()? {
        return Ok(());
    }
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)?;
    File::open(path.join(".."))?.sync_all()
}

/// Whether a server has ever started here.
pub fn exists_at(directory: &Path) -> Result<bool> {
    exists(&directory.join(FORMAT))
}

fn check_format(directory: &Path) -> Result<()> {
    let path = directory.join(FORMAT);
    let found = fs::read_to_string(&path).map_err(Fault::at(&path))?;
    if found == FORMAT_TEXT {
        return Ok(());
    }
    Err(Fault::UnknownFormat { what: directory.display().to_string(), found: found.trim().into() })
}

/// Whether it holds more than a fresh volume does, or a first start that was cut short left.
fn holds_other_files(path: &Path) -> io::Result<bool> {
    for entry in fs::read_dir(path)? {
        let name = entry?.file_name();
        if ![LOCK, SYNCED, PARTIAL, "lost+found"].iter().any(|known| name == *known) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn open_file(path: &Path, create: bool) -> Result<File> {
    File::options().write(true).create(create).truncate(false).open(path).map_err(Fault::at(path))
}

pub fn exists(path: &Path) -> Result<bool> {
    path.try_exists().map_err(Fault::at(path))
}

fn remove_tree(path: &Path) -> io::Result<()> {
    if path.try_exists()? { fs::remove_dir_all(path) } else { Ok(()) }
}
