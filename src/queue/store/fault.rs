//! Failures of storage. After one, nothing more can be promised, so the process stops.

use crate::queue::format;
use std::error::Error;
use std::io;
use std::path::{Path, PathBuf};

/// What the store gives, or why it cannot.
pub type Result<T> = std::result::Result<T, Fault>;

/// Why the store cannot be used. Only `Damaged` leaves a marker that stops later starts.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },

    #[error("the store failed: {0}")]
    Store(String),

    #[error("the data is damaged: {0}")]
    Damaged(String),

    #[error("the backup is damaged: {0}")]
    BadBackup(String),

    #[error("{} is in use by another jobwire server", .0.display())]
    Locked(PathBuf),

    #[error("{} holds other files and no jobwire data; give an empty or new directory", .0.display())]
    Foreign(PathBuf),

    #[error("{} already holds jobwire data; give an empty or new directory", .0.display())]
    Occupied(PathBuf),

    #[error("{} is not a jobwire data directory", .0.display())]
    Absent(PathBuf),

    #[error("a restore into {} did not finish; run it again", .0.display())]
    HalfRestored(PathBuf),

    #[error("{what} has format {found}, which this version of jobwire cannot read")]
    UnknownFormat { what: String, found: u32 },

    #[error("{0}")]
    TooNew(String),

    #[error("the disk has no room for {what}, which needs {} MiB free", bytes.div_ceil(1 << 20))]
    NoRoom { what: &'static str, bytes: u64 },
}

impl Fault {
    /// For `map_err`: names the file that an I/O error is about.
    pub fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File { path: path.to_owned(), cause }
    }

    /// The same, for a file that has to be there.
    pub fn at_needed(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| match cause.kind() {
            io::ErrorKind::NotFound => Self::missing(path),
            _ => Self::at(path)(cause),
        }
    }

    pub fn missing(path: &Path) -> Self {
        Self::Damaged(format!("{} is missing", path.display()))
    }

    pub fn garbled(path: &Path) -> Self {
        Self::Damaged(format!("{} cannot be read", path.display()))
    }

    pub fn no_room(what: &'static str, bytes: u64) -> Self {
        Self::NoRoom { what, bytes }
    }

    /// For an error of an LSM tree, which has the I/O error among its sources if it was one.
    pub fn of_tables(error: &(dyn Error + 'static)) -> Self {
        use io::ErrorKind::{AlreadyExists, InvalidData, InvalidInput, NotFound, UnexpectedEof};
        let mut causes = std::iter::successors(Some(error), |&error| error.source());
        let Some(cause) = causes.find_map(|cause| cause.downcast_ref::<io::Error>()) else {
            return Self::Damaged(format!("the store cannot be read: {error:?}"));
        };
        match cause.kind() {
            // Without its marker, a database is made anew, and runs into its own files.
            AlreadyExists | InvalidData | InvalidInput | NotFound | UnexpectedEof => Self::Damaged(
                format!("a file of the store is missing, cut short or garbled: {cause}"),
            ),
            // Any other kind is the host's trouble, which may pass.
            _ => Self::Store(cause.to_string()),
        }
    }

    /// For a fault that more than one thread must report.
    pub fn duplicate(&self) -> Self {
        match self {
            Self::Damaged(cause) => Self::Damaged(cause.clone()),
            Self::Store(cause) => Self::Store(cause.clone()),
            other => Self::Store(other.to_string()),
        }
    }
}

impl From<fjall::Error> for Fault {
    fn from(error: fjall::Error) -> Self {
        match error {
            fjall::Error::Locked | fjall::Error::Poisoned => Self::Store(error.to_string()),
            _ => Self::of_tables(&error),
        }
    }
}

impl From<format::Error> for Fault {
    fn from(error: format::Error) -> Self {
        match error {
            format::Error::Malformed(_) => Self::Damaged(error.to_string()),
            format::Error::TooNew(_) => Self::TooNew(error.to_string()),
        }
    }
}
