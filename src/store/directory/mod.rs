//! The data directory: its lock, and the writing of the small files beside the store.

mod inspected;
mod marks;

pub use inspected::Inspected;

use super::tree::TABLES;
use super::{Fault, Result, evidence};
use marks::{
    FORMAT, FORMAT_TEXT, RESTORING, SYNCED, check_format, check_restored, check_store,
    synced_commit,
};
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

const LOCK: &str = "LOCK";
/// Says what is wrong with the data, and stops every start.
const DAMAGED: &str = "DAMAGED";
const STORE: &str = "store";
/// The store as a start found it, until the start has checked it.
const EVIDENCE: &str = "evidence";
/// Where something is built before it is renamed into place.
const PARTIAL: &str = "partial";

/// A locked directory.
pub struct Directory {
    path: PathBuf,
    synced: File,
    _lock: File,
}

fn lock(directory: &Path) -> Result<File> {
    let lock = open_file(&directory.join(LOCK), true)?;
    lock.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => Fault::Locked(directory.to_owned()),
        TryLockError::Error(cause) => Fault::at(directory)(cause),
    })?;
    // An inspection that was killed leaves links to every table.
    let sweep = || {
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            if entry.file_name().as_encoded_bytes().starts_with(PARTIAL.as_bytes()) {
                remove_tree(&entry.path())?;
            }
        }
        Ok(lock)
    };
    sweep().map_err(Fault::at(directory))
}

impl Directory {
    /// Creates the directory if need be, locks it, and checks its format.
    pub fn open(path: &Path) -> Result<Self> {
        create_private(path).map_err(Fault::at(path))?;
        if !exists_at(path)? && holds_other_files(path).map_err(Fault::at(path))? {
            return Err(Fault::Foreign(path.to_owned()));
        }
        let lock = lock(path)?;
        let is_new = !exists_at(path)?;
        if !is_new {
            check_format(path).and_then(|()| synced_commit(path))?;
        }
        let synced = open_file(&path.join(SYNCED), is_new)?;
        let directory = Self { path: path.to_owned(), synced, _lock: lock };
        if is_new {
            directory.record_synced(0)?;
            directory.sync_mark()?;
            directory.write_durably(FORMAT, FORMAT_TEXT)?;
        }
        Ok(directory)
    }

    pub fn store(&self) -> PathBuf {
        self.path.join(STORE)
    }

    /// Only a node of a cluster has one.
    pub fn log(&self) -> PathBuf {
        self.path.join("log")
    }

    pub fn check_servable(&self) -> Result<()> {
        let marker = self.path.join(DAMAGED);
        if exists(&marker)? {
            let cause = fs::read(&marker).map_err(Fault::at(&marker))?;
            return Err(Fault::Damaged(format!(
                "{} (noted in {})",
                String::from_utf8_lossy(&cause).trim(),
                marker.display()
            )));
        }
        check_restored(&self.path)
    }

    /// Sets the store's files aside as they are.
    pub fn prepare_store(&self) -> Result<()> {
        check_store(&self.path)?;
        let (store, kept) = (self.store(), self.path.join(EVIDENCE));
        let prepare = || {
            // Any that is there already is from a start that did not finish.
            if !kept.try_exists()? {
                let partial = self.fresh_partial()?;
                evidence::link_tree(&store, &partial)?;
                self.put_in_place(&partial, &kept)?;
            }
            // A killed process may have renamed a manifest into place, and not synced that.
            File::open(store.join(TABLES))?.sync_all()
        };
        prepare().map_err(Fault::at(&store))
    }

    /// Empties what an earlier restore left. Until [`Self::end_restore`], no server starts here.
    pub fn begin_restore(&self) -> Result<()> {
        if !exists(&self.path.join(RESTORING))?
            && (exists(&self.store())? || self.synced_commit()? > 0)
        {
            return Err(Fault::Occupied(self.path.clone()));
        }
        self.write_durably(RESTORING, "")?;
        remove_tree(&self.store()).map_err(Fault::at(&self.path))?;
        self.record_synced(0)
    }

    pub fn end_restore(&self) -> Result<()> {
        let ended = fs::remove_file(self.path.join(RESTORING))
            .and_then(|()| File::open(&self.path)?.sync_all());
        ended.map_err(Fault::at(&self.path))
    }

    /// The space that the disk has left for this user, and its whole size.
    pub fn space_bytes(&self) -> Result<(u64, u64)> {
        let disk = rustix::fs::fstatvfs(&self.synced)
            .map_err(|cause| Fault::at(&self.path)(cause.into()))?;
        Ok((
            disk.f_bavail.saturating_mul(disk.f_frsize),
            disk.f_blocks.saturating_mul(disk.f_frsize),
        ))
    }

    /// Creates the store under another name first, so that a half-made one is never taken for damage.
    pub fn create_store(&self, create: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let partial = self.fresh_partial().map_err(Fault::at(&self.path))?;
        create(&partial)?;
        let synced = File::open(&partial).and_then(|folder| folder.sync_all());
        synced
            .and_then(|()| self.put_in_place(&partial, &self.path.join(STORE)))
            .map_err(Fault::at(&self.path))
    }

    pub fn synced_commit(&self) -> Result<u64> {
        synced_commit(&self.path)
    }

    /// Not synced itself: after a power cut the mark may lag, which only makes it check less.
    pub fn record_synced(&self, commit: u64) -> Result<()> {
        let mark = [commit.to_le_bytes(), (!commit).to_le_bytes()];
        self.synced.write_all_at(mark.as_flattened(), 0).map_err(Fault::at(&self.path))
    }

    /// Leaves a marker if `fault` is damage, since opening the store may have erased the signs.
    pub fn record_fault(&self, fault: Fault) -> Fault {
        if let Fault::Damaged(cause) = &fault
            && !self.path.join(DAMAGED).exists()
            && let Err(failure) = self.write_durably(DAMAGED, cause)
        {
            tracing::error!("could not note the damage: {failure}");
        }
        fault
    }

    /// The data has been checked, so the evidence has no more use.
    pub fn record_verified(&self) -> Result<()> {
        remove_tree(&self.path.join(EVIDENCE)).map_err(Fault::at(&self.path))
    }

    pub fn sync_mark(&self) -> Result<()> {
        self.synced.sync_all().map_err(Fault::at(&self.path))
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
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)?;
    File::open(path.join(".."))?.sync_all()
}

/// Whether a server has ever started here.
pub fn exists_at(directory: &Path) -> Result<bool> {
    Ok(exists(&directory.join(FORMAT))? || exists(&directory.join(STORE).join(TABLES))?)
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
