//! Keeps a store's files as they were found, since opening the store deletes those that seem unused.
//! A start changes none of them, so a hard link does for a copy, also on a full disk.

use std::path::Path;
use std::{fs, io};

pub fn link_tree(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let twin = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            fs::create_dir(&twin)?;
            link_tree(&entry.path(), &twin)?;
        } else {
            fs::hard_link(entry.path(), twin)?;
        }
    }
    Ok(())
}
