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

    #[error("{} is in use by another jobwire server", .0.display())]
    Locked(PathBuf),

    #[error("{} holds other files and no jobwire data; give an empty or new directory", .0.display())]
    Foreign(PathBuf),

    #[error("{what} has format {found:?}, which this version of jobwire cannot read")]
    UnknownFormat { what: String, found: String },
}

impl Fault {
    /// For `map_err`: names the file that an I/O error is about.
    pub(super) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File { path: path.to_owned(), cause }
    }
}

impl From<fjall::Error> for Fault {
    fn from(error: fjall::Error) -> Self {
        match error {
            fjall::Error::Io(cause) => Self::Store(cause.to_string()),
            other => Self::Store(format!("{other:?}")),
        }
    }
}
