//! What the store does with plain files and folders.

use super::{Fault, Result};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

pub fn exists(path: &Path) -> Result<bool> {
    path.try_exists().map_err(Fault::at(path))
}

/// Makes the names in a folder durable.
pub fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

pub fn remove_tree(path: &Path) -> io::Result<()> {
    if path.try_exists()? { fs::remove_dir_all(path) } else { Ok(()) }
}

/// The names in a folder that are numbers, in order.
pub fn numbered(folder: &Path) -> io::Result<Vec<u64>> {
    let mut numbers = Vec::new();
    for entry in fs::read_dir(folder)? {
        if let Some(Ok(number)) = entry?.file_name().to_str().map(str::parse) {
            numbers.push(number);
        }
    }
    numbers.sort_unstable();
    Ok(numbers)
}

/// Shows `visit` everything under `folder`, each folder before what is in it.
pub fn walk(
    folder: &Path,
    visit: &mut impl FnMut(&Path, &fs::Metadata) -> io::Result<()>,
) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (path, metadata) = (entry.path(), entry.metadata()?);
        visit(&path, &metadata)?;
        if metadata.is_dir() {
            walk(&path, visit)?;
        }
    }
    Ok(())
}

/// Fills the folder `to` with hard links to all that is under `from`. That takes next to no room.
pub fn link_tree(from: &Path, to: &Path) -> io::Result<()> {
    walk(from, &mut |path, metadata| {
        let link = to.join(path.strip_prefix(from).map_err(io::Error::other)?);
        if metadata.is_dir() { fs::create_dir(link) } else { fs::hard_link(path, link) }
    })
}

/// The room that a folder takes. It leaves out what is removed while it looks.
pub fn size_bytes(folder: &Path) -> u64 {
    let size = |entry: fs::DirEntry| match entry.metadata() {
        Ok(metadata) if metadata.is_dir() => size_bytes(&entry.path()),
        Ok(metadata) => metadata.blocks() * 512,
        Err(_) => 0,
    };
    fs::read_dir(folder).into_iter().flatten().flatten().map(size).sum()
}

/// When this returns, the file is on disk. A crash leaves the old one whole, or the new.
pub fn replace(folder: &Path, name: &str, parts: &[&[u8]]) -> Result<()> {
    let (draft, path) = (folder.join(format!("{name}.draft")), folder.join(name));
    let write = || {
        // One that a crash has left may have a second link, whose bytes must stay.
        if draft.try_exists()? {
            fs::remove_file(&draft)?;
        }
        let mut file = File::create_new(&draft)?;
        for part in parts {
            file.write_all(part)?;
        }
        file.sync_all()?;
        fs::rename(&draft, &path)?;
        sync_folder(folder)
    };
    write().map_err(Fault::at(&path))
}

/// The same as [`replace`], with a checksum in front.
pub fn write_checked(folder: &Path, name: &str, parts: &[&[u8]]) -> Result<()> {
    let mut hasher = Xxh3::new();
    for part in parts {
        hasher.update(part);
    }
    let checksum = hasher.digest().to_le_bytes();
    replace(folder, name, &[&[&checksum[..]], parts].concat())
}

/// `None` if there is no such file.
pub fn read_checked(path: &Path) -> Result<Option<Vec<u8>>> {
    let mut bytes = match fs::read(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => read.map_err(Fault::at(path))?,
    };
    match bytes.split_first_chunk() {
        Some((checksum, body)) if *checksum == xxh3_64(body).to_le_bytes() => {
            bytes.drain(..size_of::<u64>());
            Ok(Some(bytes))
        }
        _ => Err(Fault::garbled(path)),
    }
}
