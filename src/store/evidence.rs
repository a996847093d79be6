//! Keeps a store's files as they were found, since fjall deletes and truncates what it cannot read.
//! Tables never change and journals only grow, so a hard link does for a copy, also on a full disk.

use super::journal;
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

/// Ends a journal at its last whole commit. What came after stays in `evidence`.
pub fn cut_journal(path: &Path, evidence: &Path) -> io::Result<()> {
    let (whole_bytes, is_torn) = journal::whole_bytes(path)?;
    if !is_torn {
        return Ok(());
    }
    tracing::warn!("{} has no whole commit after byte {whole_bytes}", path.display());
    let name = format!("{}.cut-at-{whole_bytes}", path.file_name().unwrap_or_default().display());
    if !evidence.join(&name).try_exists()? {
        fs::hard_link(path, evidence.join(name))?;
        fs::File::open(evidence)?.sync_all()?;
    }
    journal::replace_by_start(path, whole_bytes)
}
