//! Failures of storage. After one, nothing more can be promised, so the process stops.

use std::io;
use std::path::{Path, PathBuf};

pub type Result<T> = std::result::Result<T, Fault>;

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

    #[error("{what} has format {found:?}, which this version of jobwire cannot read")]
    UnknownFormat { what: String, found: String },
}

impl Fault {
    /// For `map_err`: names the file that an I/O error is about.
    pub(super) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File { path: path.to_owned(), cause }
    }

    /// The same, for a file that has to be there.
    pub(super) fn at_needed(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| match cause.kind() {
            io::ErrorKind::NotFound => Self::Damaged(format!("{} is missing", path.display())),
            _ => Self::at(path)(cause),
        }
    }

    /// For a fault that more than one thread must report.
    pub(super) fn duplicate(&self) -> Self {
        match self {
            Self::Damaged(cause) => Self::Damaged(cause.clone()),
            Self::Store(cause) => Self::Store(cause.clone()),
            other => Self::Store(other.to_string()),
        }
    }
}

impl From<lsm_tree::Error> for Fault {
    fn from(error: lsm_tree::Error) -> Self {
        use io::ErrorKind::{InvalidData, InvalidInput, NotFound, UnexpectedEof};
        match error {
            // Any other kind is the host's trouble, which may pass.
            lsm_tree::Error::Io(cause) => match cause.kind() {
                InvalidData | InvalidInput | NotFound | UnexpectedEof => Self::Damaged(format!(
                    "a file of the store is missing, cut short or garbled: {cause}"
                )),
                _ => Self::Store(cause.to_string()),
            },
            other => Self::Damaged(format!("the store cannot be read: {other:?}")),
        }
    }
}
