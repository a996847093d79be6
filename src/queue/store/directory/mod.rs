//! The data directory: its lock, its layout, and the small files that say how far to trust it.
//!
//! One process has it at a time. The manifest and the volumes are in `state/`, and the log is in
//! `wal/`. Each of those is made under another name and then renamed, so one that is there was once
//! whole, and whatever it lacks is damage.

mod owner;

pub use owner::AsOwner;

use super::disk::{BALLAST, Disk};
use super::files::{self, exists, remove_tree, sync_folder};
use super::shards::MANIFEST;
use super::{Fault, Result};
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

/// The version of the directory's layout.
const VERSION: u32 = 2;
const FORMAT: &str = "FORMAT";
const FORMAT_TITLE: &str = "jobwire data format ";
const LOCK: &str = "LOCK";
/// Says what is wrong with the data, and stops every start.
const DAMAGED: &str = "DAMAGED";
/// Present while a restore fills the store.
const RESTORING: &str = "RESTORING";
const STATE: &str = "state";
const LOG: &str = "wal";
/// The state as a start found it, while the start opens it.
const EVIDENCE: &str = "evidence";
/// What the names of unfinished work start with. Whoever takes the lock removes those.
const PARTIAL: &str = "partial";

/// A locked directory.
pub struct Directory {
    pub path: PathBuf,
    pub disk: Disk,
    _lock: File,
}

impl Directory {
    /// Creates the directory if need be, locks it, and checks its format.
    pub fn open(path: &Path, reserve_bytes: Option<u64>) -> Result<Self> {
        create_private(path).map_err(Fault::at(path))?;
        if !exists_at(path)? && holds_other_files(path).map_err(Fault::at(path))? {
            return Err(Fault::Foreign(path.to_owned()));
        }
        let directory = Self::lock(path, reserve_bytes)?;
        if !exists_at(path)? {
            directory.record_format()?;
        }
        directory.check_format()?;
        Ok(directory)
    }

    /// Locks a directory that has data, of whatever format.
    pub fn open_existing(path: &Path, reserve_bytes: Option<u64>) -> Result<Self> {
        if !exists_at(path)? {
            return Err(Fault::Absent(path.to_owned()));
        }
        Self::lock(path, reserve_bytes)
    }

    fn lock(path: &Path, reserve_bytes: Option<u64>) -> Result<Self> {
        let name = path.join(LOCK);
        let lock = File::options().write(true).create(true).truncate(false).open(&name);
        let lock = lock.map_err(Fault::at(&name))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Fault::Locked(path.to_owned()),
            TryLockError::Error(cause) => Fault::at(path)(cause),
        })?;
        let sweep = || {
            for entry in fs::read_dir(path)? {
                let entry = entry?;
                if entry.file_name().as_encoded_bytes().starts_with(PARTIAL.as_bytes()) {
                    remove_tree(&entry.path())?;
                }
            }
            // A killed process may have renamed a file into place, and not synced that.
            sync_folder(path)
        };
        sweep().map_err(Fault::at(path))?;
        let disk = Disk::open(path, reserve_bytes)?;
        disk.make_room(0)?;
        Ok(Self { path: path.to_owned(), disk, _lock: lock })
    }

    /// The folder of the manifest and of fjall's files.
    pub fn state(&self) -> PathBuf {
        self.path.join(STATE)
    }

    pub fn log(&self) -> PathBuf {
        self.path.join(LOG)
    }

    /// The room that the state and the log take.
    pub fn size_bytes(&self) -> u64 {
        files::size_bytes(&self.state()) + files::size_bytes(&self.log())
    }

    /// The version of its layout.
    pub fn format(&self) -> Result<u32> {
        let path = self.path.join(FORMAT);
        let bytes = fs::read(&path).map_err(Fault::at_needed(&path))?;
        let text = str::from_utf8(&bytes).ok().and_then(|text| text.strip_prefix(FORMAT_TITLE));
        let version = text.and_then(|text| text.strip_suffix('\n')?.parse().ok());
        version.ok_or_else(|| Fault::garbled(&path))
    }

    pub fn check_format(&self) -> Result<()> {
        match self.format()? {
            VERSION => Ok(()),
            found => Err(Fault::UnknownFormat { what: self.path.display().to_string(), found }),
        }
    }

    /// From here on it has this version's layout, and no earlier version will open it.
    pub fn record_format(&self) -> Result<()> {
        files::replace(&self.path, FORMAT, &[format!("{FORMAT_TITLE}{VERSION}\n").as_bytes()])
    }

    /// The file that stops every start, if there is one.
    pub fn damage_marker(&self) -> Result<Option<PathBuf>> {
        let marker = self.path.join(DAMAGED);
        Ok(exists(&marker)?.then_some(marker))
    }

    /// Fails if damage has been noted here, or a restore has not finished.
    pub fn check_servable(&self) -> Result<()> {
        if let Some(marker) = self.damage_marker()? {
            let cause = fs::read(&marker).map_err(Fault::at(&marker))?;
            return Err(Fault::Damaged(format!(
                "{} (noted in {})",
                String::from_utf8_lossy(&cause).trim(),
                marker.display()
            )));
        }
        self.check_restored()
    }

    pub fn is_half_restored(&self) -> Result<bool> {
        exists(&self.path.join(RESTORING))
    }

    pub fn check_restored(&self) -> Result<()> {
        if self.is_half_restored()? { Err(Fault::HalfRestored(self.path.clone())) } else { Ok(()) }
    }

    /// Empties what an earlier restore left. Until [`Self::end_restore`], no server starts here.
    pub fn begin_restore(&self) -> Result<()> {
        if !self.is_half_restored()? && exists(&self.state())? {
            return Err(Fault::Occupied(self.path.clone()));
        }
        files::replace(&self.path, RESTORING, &[])?;
        self.remove_store()
    }

    pub fn end_restore(&self) -> Result<()> {
        fs::remove_file(self.path.join(RESTORING)).map_err(Fault::at(&self.path))?;
        sync_folder(&self.path).map_err(Fault::at(&self.path))
    }

    /// Removes the state and the log.
    pub fn remove_store(&self) -> Result<()> {
        for folder in [self.state(), self.log(), self.path.join(EVIDENCE)] {
            remove_tree(&folder).map_err(Fault::at(&self.path))?;
        }
        sync_folder(&self.path).map_err(Fault::at(&self.path))
    }

    /// Fills a folder under another name first, so that a half-made one is never taken for damage.
    pub(super) fn create_folder(
        &self,
        path: &Path,
        fill: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<()> {
        let partial = self.path.join(PARTIAL);
        remove_tree(&partial).map_err(Fault::at(&partial))?;
        fs::create_dir(&partial).map_err(Fault::at(&partial))?;
        fill(&partial)?;
        sync_folder(&partial).map_err(Fault::at(path))?;
        fs::rename(&partial, path).map_err(Fault::at(path))?;
        sync_folder(&self.path).map_err(Fault::at(path))
    }

    /// Hard links to a folder's files, to be opened in its place: to open an LSM tree deletes the
    /// files that seem unused. It never changes one, so links do for a copy, also on a full disk.
    pub fn linked_copy(&self, folder: &Path) -> Result<tempfile::TempDir> {
        let copy = tempfile::Builder::new().prefix(PARTIAL).tempdir_in(&self.path);
        let copy = copy.map_err(Fault::at(&self.path))?;
        files::link_tree(folder, copy.path()).map_err(Fault::at_needed(folder))?;
        Ok(copy)
    }

    /// Keeps the state's files as they are while `open` runs, and for good if it fails.
    pub(super) fn keeping_evidence<T>(&self, open: impl FnOnce() -> Result<T>) -> Result<T> {
        let (state, evidence) = (self.state(), self.path.join(EVIDENCE));
        // Any that is there already is from a start that did not get this far.
        if !exists(&evidence)? {
            let link = |to: &Path| files::link_tree(&state, to).map_err(Fault::at_needed(&state));
            self.create_folder(&evidence, link)?;
        }
        let opened = open()?;
        remove_tree(&evidence).map_err(Fault::at(&evidence))?;
        Ok(opened)
    }

    /// Leaves a marker if `fault` is damage, since opening the store may have erased the signs.
    pub fn record_fault(&self, fault: Fault) -> Fault {
        if let Fault::Damaged(cause) = &fault
            && !self.path.join(DAMAGED).exists()
            && let Err(failure) = files::replace(&self.path, DAMAGED, &[cause.as_bytes()])
        {
            tracing::error!("could not note the damage: {failure}");
        }
        fault
    }
}

/// Payloads are often private, so only the owner may enter a directory that is made here.
fn create_private(path: &Path) -> io::Result<()> {
    if path.try_exists()? {
        return Ok(());
    }
    fs::DirBuilder::new().mode(0o700).recursive(true).create(path)?;
    sync_folder(&path.join(".."))
}

/// Whether a server has ever started here.
pub fn exists_at(directory: &Path) -> Result<bool> {
    Ok(exists(&directory.join(FORMAT))? || exists(&directory.join(STATE).join(MANIFEST))?)
}

/// Whether it holds more than a fresh file system does, or a first start that was cut short left.
fn holds_other_files(path: &Path) -> io::Result<bool> {
    for entry in fs::read_dir(path)? {
        let name = entry?.file_name();
        if ![LOCK, BALLAST, "FORMAT.draft", "lost+found"].iter().any(|known| name == *known) {
            return Ok(true);
        }
    }
    Ok(false)
}
