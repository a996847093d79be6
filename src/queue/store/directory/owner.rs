//! Keeps root from leaving files that the server's own user cannot open.

use super::FORMAT;
use crate::queue::store::{Fault, Result};
use nix::unistd::{Gid, Uid, getegid, geteuid, setegid, seteuid};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// While it lasts, a process of root's acts as the user whose data directory it works on.
pub struct AsOwner {
    /// `None` if nothing was changed.
    own_group: Option<Gid>,
}

impl AsOwner {
    /// The owner is whoever first stored data there. For a new directory, it is the owner of the
    /// nearest folder that exists.
    pub fn of(directory: &Path) -> Result<Self> {
        let format = std::path::absolute(directory.join(FORMAT)).map_err(Fault::at(directory))?;
        let found = format.ancestors().find_map(|path| path.metadata().ok());
        let Some(owner) = found.filter(|owner| owner.uid() != 0 && geteuid().is_root()) else {
            return Ok(Self { own_group: None });
        };
        let guard = Self { own_group: Some(getegid()) };
        setegid(Gid::from_raw(owner.gid()))
            .and_then(|()| seteuid(Uid::from_raw(owner.uid())))
            .map_err(|cause| Fault::at(directory)(cause.into()))?;
        Ok(guard)
    }

    /// The same, for a directory that has data. A server that makes a new one is its owner.
    pub fn of_existing(directory: &Path) -> Result<Self> {
        if directory.join(FORMAT).exists() {
            Self::of(directory)
        } else {
            Ok(Self { own_group: None })
        }
    }
}

impl Drop for AsOwner {
    fn drop(&mut self) {
        if let Some(group) = self.own_group {
            // If this fails, the process only has fewer rights than before.
            let _ = seteuid(Uid::from_raw(0)).and_then(|()| setegid(group));
        }
    }
}
