//! The stored pieces of commits that are too large for one batch. The store keeps their bytes, and
//! only the engine reads them: see `engine::staging`.

use super::{Result, Snapshot, key};

/// Names a piece, or the mark that its commit has happened, which sorts after all its pieces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PieceKey {
    pub commit: u64,
    pub place: u32,
}

impl PieceKey {
    pub fn mark_of(commit: u64) -> Self {
        Self { commit, place: u32::MAX }
    }

    pub fn is_mark(self) -> bool {
        self == Self::mark_of(self.commit)
    }

    pub(super) fn bytes(self) -> Vec<u8> {
        [&[key::PIECE][..], &self.commit.to_be_bytes(), &self.place.to_be_bytes()].concat()
    }

    fn read(bytes: &[u8]) -> Result<Self> {
        let place = bytes.last_chunk().ok_or_else(|| key::malformed(bytes))?;
        Ok(Self { commit: key::number(bytes)?, place: u32::from_be_bytes(*place) })
    }
}

impl Snapshot {
    pub(super) fn piece_keys(&self) -> impl Iterator<Item = Result<PieceKey>> {
        self.keys.tagged(key::PIECE).map(|entry| PieceKey::read(&entry?.0))
    }
}
