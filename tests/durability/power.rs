//! A disk that can lose its power. It keeps what `syncs.c` saw synced, and any part of the rest:
//! each name that was made, replaced or removed since, and each sector that was written since.

use crate::support::jobwire;
use fastrand::Rng;
use itertools::Itertools;
use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Command;

const SECTOR_BYTES: u64 = 512;

type Inode = u64;
/// Each name's inode, and whether that is a directory.
type Listing = BTreeMap<String, (Inode, bool)>;

#[derive(Default)]
struct Image {
    listings: HashMap<Inode, Listing>,
    /// How much of each file has been synced, and its size then.
    files: HashMap<Inode, (u64, u64)>,
    /// Keeps the inode numbers of directories from being used again.
    held: Vec<File>,
}

/// Its files are under `disk`, beside the notes.
pub struct Disk {
    root: PathBuf,
    synced: Image,
}

impl Disk {
    /// What `disk` has already is taken as synced.
    pub fn new(root: &Path) -> Self {
        crate::tools::library("syncs", root);
        fs::create_dir_all(root.join("disk")).unwrap();
        let mut disk = Self { root: root.into(), synced: Image::default() };
        disk.power_on();
        disk
    }

    pub fn command(&self) -> Command {
        let mut command = jobwire();
        command.env("LD_PRELOAD", self.root.join("syncs.so")).env("SYNCS_DIR", &self.root);
        command
    }

    pub fn fail_every_sync(&self) {
        fs::write(self.root.join("fail"), "").unwrap();
    }

    pub fn fail_every_append(&self) {
        fs::write(self.root.join("full"), "").unwrap();
    }

    /// Whether a server has reached the sync that `DIE_AT_SYNC` names.
    pub fn has_died(&self) -> bool {
        self.root.join("died").exists()
    }

    fn power_on(&mut self) {
        fs::create_dir(self.root.join("inodes")).unwrap();
        fs::write(self.root.join("log"), "").unwrap();
        self.synced = Image::default();
        record(&self.root, &self.root.join("disk"), &mut self.synced);
    }

    /// To be called once the server is dead.
    pub fn cut_power(&mut self, random: &mut Rng) {
        self.read_log();
        let (disk, old, mut cached) =
            (self.root.join("disk"), self.root.join("old"), Image::default());
        let top = record(&self.root, &disk, &mut cached);
        for (inode, _) in cached.files.iter().sorted() {
            let file = File::options()
                .write(true)
                .open(self.root.join(format!("inodes/{inode}")))
                .unwrap();
            tear(&file, self.synced.files.get(inode).copied().unwrap_or_default(), random);
        }
        fs::rename(&disk, &old).unwrap();
        self.rebuild(&disk, top, &cached, random);
        [old, self.root.join("inodes")]
            .iter()
            .for_each(|folder| fs::remove_dir_all(folder).unwrap());
        self.power_on();
    }

    fn read_log(&mut self) {
        let log = fs::read_to_string(self.root.join("log")).unwrap();
        for line in log.split_inclusive('\n').filter(|line| line.ends_with('\n')) {
            let (words, number) =
                (line.split_whitespace().collect_vec(), |word: &str| word.parse::<u64>().unwrap());
            if let ["file", inode, written, size] = words[..] {
                let known = self.synced.files.entry(number(inode)).or_default();
                *known = (known.0.max(number(written)).min(number(size)), number(size));
            } else {
                let entries = words[2..]
                    .iter()
                    .tuples()
                    .map(|(name, inode, kind)| (name.to_string(), (number(inode), *kind == "1")));
                self.synced.listings.insert(number(words[1]), entries.collect());
            }
        }
    }

    fn rebuild(&self, path: &Path, directory: Inode, cached: &Image, random: &mut Rng) {
        fs::create_dir(path).unwrap();
        let listings = [&self.synced, cached]
            .map(|image| image.listings.get(&directory).cloned().unwrap_or_default());
        for name in listings.iter().flat_map(Listing::keys).unique() {
            match listings[random.usize(..2)].get(name) {
                Some(&(inode, true)) => self.rebuild(&path.join(name), inode, cached, random),
                Some((inode, false)) => {
                    fs::hard_link(self.root.join(format!("inodes/{inode}")), path.join(name))
                        .unwrap()
                }
                None => {}
            }
        }
    }
}

/// Notes a tree as it is, and keeps a link to each of its files.
fn record(root: &Path, path: &Path, image: &mut Image) -> Inode {
    let found = fs::metadata(path).unwrap();
    if found.is_dir() {
        image.held.push(File::open(path).unwrap());
        let entry = |entry: std::io::Result<fs::DirEntry>| {
            let entry = entry.unwrap();
            (
                entry.file_name().into_string().unwrap(),
                (record(root, &entry.path(), image), entry.path().is_dir()),
            )
        };
        let listing = fs::read_dir(path).unwrap().map(entry).collect();
        image.listings.insert(found.ino(), listing);
    } else {
        let link = root.join(format!("inodes/{}", found.ino()));
        if !link.exists() {
            fs::hard_link(path, link).unwrap();
        }
        image.files.insert(found.ino(), (found.len(), found.len()));
    }
    found.ino()
}

/// Loses all that follows the synced bytes, or all from some point, or sectors here and there.
fn tear(file: &File, (synced, synced_size): (u64, u64), random: &mut Rng) {
    let size = file.metadata().unwrap().len();
    // Most of a log's tail is empty, so each order of size is as likely as the next.
    let somewhere = |random: &mut Rng| {
        let reach = 1 << random.u32(6..24);
        (synced + random.u64(..reach)).min(size)
    };
    match random.u8(..4) {
        _ if synced >= size => {}
        0 | 1 => {
            file.set_len(if random.bool() { synced } else { somewhere(random) }).unwrap();
            file.set_len(file.metadata().unwrap().len().max(synced_size.min(size))).unwrap();
        }
        _ => {
            for _ in 0..random.u8(..6) {
                let sector = somewhere(random) / SECTOR_BYTES * SECTOR_BYTES;
                let (from, to) = (sector.max(synced), (sector + SECTOR_BYTES).min(size));
                file.write_all_at(&vec![0; to.saturating_sub(from) as usize], from).unwrap();
            }
        }
    }
}
