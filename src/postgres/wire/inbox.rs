//! The bytes from a client, cut into messages.
//!
//! tokio-util's codec does the cutting, but is asked only once a message is whole. Asked sooner, it
//! would reserve all that a header claims. A message past the limit, or one that there is no memory
//! for, is skipped, so that the session lives on.

use crate::queue::{BufferShare, FREE_BUFFER_BYTES};
use crate::sql::refusal::{Refusal, Result};
use bytes::{Buf, Bytes, BytesMut};
use tokio_util::codec::{Decoder, LengthDelimitedCodec};

pub const MAX_MESSAGE_BYTES: usize = 64 << 20;
/// Reading stops this far past a whole message, until some have been dealt with.
const READ_AHEAD_BYTES: usize = 256 << 10;
const MIN_READ_BYTES: usize = 2 << 10;
/// A buffer that grew past this is let go once it is empty.
pub const MAX_IDLE_BYTES: usize = 128 << 10;
const HEADER_BYTES: usize = 5;

/// One message.
pub struct Frame {
    pub tag: u8,
    /// An error if the message was too long to keep.
    pub body: Result<Bytes>,
}

/// What has been read from the socket, and not yet handled.
pub struct Inbox {
    codec: LengthDelimitedCodec,
    bytes: BytesMut,
    /// What is still to come of a message that was too long.
    to_discard: usize,
    /// The message that was skipped for want of memory, if it has yet to be handled.
    refused: Option<Frame>,
    /// The most that the buffer has held since it was allocated.
    peak_bytes: usize,
    /// The size of the message that is being handled, which keeps its memory.
    handled_bytes: usize,
    share: BufferShare,
}

impl Inbox {
    pub fn new(share: BufferShare) -> Self {
        // A tag, and then a length that counts itself.
        let codec = LengthDelimitedCodec::builder()
            .length_field_offset(1)
            .length_adjustment(-4)
            .max_frame_length(MAX_MESSAGE_BYTES)
            .new_codec();
        let (bytes, to_discard, refused, peak_bytes, handled_bytes) = Default::default();
        Self { codec, bytes, to_discard, refused, peak_bytes, handled_bytes, share }
    }
}

/// The tag of the message at the front, and its length with the tag.
fn header(bytes: &[u8]) -> Option<(u8, usize)> {
    let (&tag, rest) = bytes.split_first()?;
    Some((tag, u32::from_be_bytes(*rest.first_chunk()?) as usize + 1))
}

impl Inbox {
    pub fn has_frame(&self) -> bool {
        self.refused.is_some()
            || header(&self.bytes).is_some_and(|(tag, length)| {
                length <= self.bytes.len() || length > MAX_MESSAGE_BYTES || !is_known(tag)
            })
    }

    /// An error means that the stream makes no more sense.
    pub fn next_frame(&mut self) -> Result<Option<Frame>> {
        self.note_handled();
        if self.refused.is_some() {
            return Ok(self.refused.take());
        }
        let Some((tag, length)) = header(&self.bytes).filter(|_| self.has_frame()) else {
            return Ok(None);
        };
        if !is_known(tag) {
            return Err(Refusal::malformed(format!("invalid frontend message type {tag}")));
        }
        if !(HEADER_BYTES..=i32::MAX as usize).contains(&length) {
            return Err(Refusal::malformed("invalid message length"));
        }
        if length > MAX_MESSAGE_BYTES {
            self.to_discard = length;
            self.discard();
            return Ok(Some(Frame {
                tag,
                body: Err(Refusal::too_large("the message", length, MAX_MESSAGE_BYTES)),
            }));
        }
        self.handled_bytes = length;
        let body = self.codec.decode(&mut self.bytes).map_err(Refusal::internal)?;
        Ok(body.map(|body| Frame { tag, body: Ok(body.freeze()) }))
    }

    /// The last message is no longer needed.
    pub fn note_handled(&mut self) {
        self.handled_bytes = 0;
    }

    /// Whether part of a message holds memory that others may be short of.
    pub fn is_in_the_way(&self) -> bool {
        self.share.is_in_the_way() && !self.bytes.is_empty() && !self.has_frame()
    }

    /// Whether it waits for the rest of a large message.
    pub fn has_large_part(&self) -> bool {
        self.bytes.len() > FREE_BUFFER_BYTES && !self.has_frame()
    }

    /// Skips the message that has partly arrived, and lets its memory go.
    pub fn refuse_part(&mut self) {
        let Some((tag, length)) = header(&self.bytes) else { return };
        self.to_discard = length - self.bytes.len();
        self.refused = Some(Frame { tag, body: Err(self.share.refusal().into()) });
        (self.bytes, self.peak_bytes) = Default::default();
        self.share.shrink_to(self.handled_bytes);
    }

    pub fn discard(&mut self) {
        let count = self.to_discard.min(self.bytes.len());
        self.bytes.advance(count);
        self.to_discard -= count;
    }

    /// The tag and body of each whole message that is waiting.
    pub fn upcoming(&self) -> impl Iterator<Item = (u8, &[u8])> {
        let mut rest = if self.refused.is_some() { &[] } else { &self.bytes[..] };
        std::iter::from_fn(move || {
            let (tag, length) = header(rest)?;
            Some((tag, rest.split_off(..length)?.get(HEADER_BYTES..)?))
        })
    }

    /// The buffer to read into, or `None` if enough is waiting. Call [`Self::discard`] after.
    pub fn space(&mut self) -> Option<&mut BytesMut> {
        if self.bytes.len() >= READ_AHEAD_BYTES && self.has_frame() {
            return None;
        }
        self.peak_bytes = self.peak_bytes.max(self.bytes.len());
        // Small messages that follow a large one must not keep its memory.
        if self.bytes.len() <= MIN_READ_BYTES
            && (self.peak_bytes > MAX_IDLE_BYTES || self.share.is_in_the_way())
        {
            (self.bytes, self.peak_bytes) = (self.bytes[..].into(), 0);
        }
        if self.share.resize(self.peak_bytes.max(self.bytes.len() + self.handled_bytes)).is_err() {
            if self.has_frame() || self.handled_bytes > FREE_BUFFER_BYTES {
                return None;
            }
            if self.bytes.len() > FREE_BUFFER_BYTES {
                self.refuse_part();
            }
            (self.bytes, self.peak_bytes) = (self.bytes[..].into(), 0);
        }
        // A header's claim alone reserves little: the buffer grows as the bytes really come.
        let missing =
            header(&self.bytes).map_or(0, |(_, length)| length.saturating_sub(self.bytes.len()));
        let wanted = missing.max(self.to_discard.min(FREE_BUFFER_BYTES)).min(READ_AHEAD_BYTES);
        if !self.bytes.try_reclaim((wanted + MIN_READ_BYTES).max(MAX_IDLE_BYTES / 4)) {
            self.bytes.reserve(wanted + MIN_READ_BYTES);
        }
        Some(&mut self.bytes)
    }
}

fn is_known(tag: u8) -> bool {
    b"QPBDECSHXFdcf".contains(&tag)
}
