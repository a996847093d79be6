//! The data directory, and the small files beside the store.
//!
//! A damaged page of the journal looks like its end, so a mark outside it says how far it reached.

use super::tree::TABLES;
use super::{Fault, Result, evidence};
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

const FORMAT_TEXT: &str = "jobwire data format 1\n";

const FORMAT: &str = "FORMAT";
const LOCK: &str = "LOCK";
/// The number of a commit that is known to be on disk, and its complement as a check.
const SYNCED: &str = "SYNCED";
/// Present while a restore fills the store.
const RESTORING: &str = "RESTORING";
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

/// A locked directory that is only read, and may lack any of its files.
pub struct Inspected {
    path: PathBuf,
    _lock: File,
}

fn lock(directory: &Path) -> Result<File> {
    let lock = open_file(&directory.join(LOCK), true)?;
    lock.try_lock().map(|()| lock).map_err(|error| match error {
        TryLockError::WouldBlock => Fault::Locked(directory.to_owned()),
        TryLockError::Error(cause) => Fault::at(directory)(cause),
    })
}

impl Inspected {
    pub fn open(path: &Path) -> Result<Self> {
        if !exists_at(path)? {
            return Err(Fault::Absent(path.to_owned()));
        }
        Ok(Self { path: path.to_owned(), _lock: lock(path)? })
    }

    /// Checks the small files, and gives the commit that was last synced.
    pub fn synced_commit(&self) -> Result<u64> {
        check_format(&self.path)
            .and_then(|()| check_restored(&self.path))
            .and_then(|()| synced_commit(&self.path))
    }

    /// The marker that stops every start, if there is one.
    pub fn marker(&self) -> Result<Option<PathBuf>> {
        let marker = self.path.join(DAMAGED);
        Ok(exists(&marker)?.then_some(marker))
    }

    /// A store to open in place of the real one, as opening changes it.
    pub fn twin(&self) -> Result<tempfile::TempDir> {
        let make = || {
            let twin = tempfile::Builder::new().prefix(PARTIAL).tempdir_in(&self.path)?;
            evidence::link_tree(&self.path.join(STORE), twin.path())?;
            Ok(twin)
        };
        check_store(&self.path)?;
        make().map_err(Fault::at(&self.path))
    }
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
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)?;
    File::open(path.join(".."))?.sync_all()
}

/// Whether a server has ever started here.
pub fn exists_at(directory: &Path) -> Result<bool> {
    Ok(exists(&directory.join(FORMAT))? || exists(&directory.join(STORE).join(TABLES))?)
}

/// Reads a file that has to be there.
fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(Fault::at_needed(path))
}

fn garbled(path: &Path) -> Fault {
    Fault::Damaged(format!("{} cannot be read", path.display()))
}

fn check_format(directory: &Path) -> Result<()> {
    let path = directory.join(FORMAT);
    match String::from_utf8(read(&path)?) {
        Ok(found) if found == FORMAT_TEXT => Ok(()),
        Ok(found)
            if found.strip_prefix("jobwire data format ").is_some_and(|rest| {
                rest.ends_with('\n') && rest.trim_end().parse::<u32>().is_ok()
            }) =>
        {
            Err(Fault::UnknownFormat {
                what: directory.display().to_string(),
                found: found.trim().into(),
            })
        }
        _ => Err(garbled(&path)),
    }
}

fn synced_commit(directory: &Path) -> Result<u64> {
    let path = directory.join(SYNCED);
    match read(&path)?.as_chunks() {
        (&[commit, check], []) if commit == check.map(|byte| !byte) => {
            Ok(u64::from_le_bytes(commit))
        }
        _ => Err(garbled(&path)),
    }
}

fn check_restored(directory: &Path) -> Result<()> {
    if exists(&directory.join(RESTORING))? {
        Err(Fault::HalfRestored(directory.to_owned()))
    } else {
        Ok(())
    }
}

/// Without this file, lsm-tree would start a new tree over the old.
fn check_store(directory: &Path) -> Result<()> {
    read(&directory.join(STORE).join(TABLES).join("current")).map(drop)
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
