//! Reads many jobs in a row without their long fields, as a start does.
//!
//! Neighbours in a backlog mostly differ only in their payloads and times. Their bytes show that, and
//! then the spec of one serves for the next, which spares most of the decoding and the allocation.

use super::cbor::TEXT;
use super::job::{Enqueued, read_inline_text};
use super::{Result, Stored, decode_without_blobs, open};
use crate::queue::job::{Spec, Timestamp};
use std::sync::Arc;

/// Gives what [`decode_without_blobs`] would.
#[derive(Default)]
pub struct AlikeDecoder {
    last: Option<Arc<Spec>>,
    /// The `shared` bytes of the last record that was decoded whole.
    shared: [Vec<u8>; 3],
}

/// An [`Enqueued`] record, taken apart. It follows the schemas of that and of `Spec`. A payload is
/// never an empty value, so no field up to it is left out.
struct Outline<'a> {
    run_at: Timestamp,
    created_at: Timestamp,
    /// All that lies around those two and the payload.
    shared: [&'a [u8]; 3],
}

impl<'a> Outline<'a> {
    fn read(record: &'a [u8]) -> Result<Self> {
        let between = |from: &'a [u8], until: &[u8]| &from[..from.len() - until.len()];
        let mut input = open::<Enqueued>(record)?;
        input.array()?;
        let start = between(record, input.rest);
        let run_at = Timestamp::read(&mut input)?;
        let spec = input.rest;
        input.array()?;
        input.string(TEXT)?;
        input.string(TEXT)?;
        let names = between(spec, input.rest);
        let created_at = Timestamp::read(&mut input)?;
        read_inline_text(&mut input, |input| input.string(TEXT))?;
        Ok(Self { run_at, created_at, shared: [start, names, input.rest] })
    }
}

impl AlikeDecoder {
    pub fn decode(&mut self, record: &[u8]) -> Result<Enqueued> {
        let Outline { run_at, created_at, shared } = Outline::read(record)?;
        if let Some(spec) = self.last.as_mut().filter(|_| self.shared == shared) {
            if spec.created_at != created_at {
                Arc::make_mut(spec).created_at = created_at;
            }
            return Ok(Enqueued { run_at, spec: spec.clone() });
        }
        let whole: Enqueued = decode_without_blobs(record)?;
        self.last = Some(whole.spec.clone());
        for (kept, bytes) in self.shared.iter_mut().zip(shared) {
            bytes.clone_into(kept);
        }
        Ok(whole)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::queue::format::encode;
    use crate::queue::job::Blob;

    #[test]
    fn each_job_reads_as_it_would_alone() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut spec, mut decoder) = (Spec::new(Timestamp(0)), AlikeDecoder::default());
        let (mut previous, mut shared) = (Arc::new(spec.clone()), 0);
        for _ in 0..1000 {
            let number = random.i32(0..3);
            match random.u8(..7) {
                0 => spec.queue = number.to_string().as_str().into(),
                1 => spec.kind = number.to_string().into(),
                2 => spec.created_at = Timestamp(i64::from(number) << 20),
                3 => spec.priority = number,
                4 => spec.strand = (number > 0).then(|| number.to_string().into()),
                5 => spec.payload = Blob::Apart,
                _ => spec.payload = Blob::Inline("1".repeat(20 * number as usize).into()),
            }
            let run_at = Timestamp(random.i64(..));
            let found = decoder.decode(&encode(&Enqueued { run_at, spec: spec.clone().into() }));
            let found = found.unwrap();
            assert_eq!(found.run_at, run_at);
            assert_eq!(*found.spec, Spec { payload: Blob::Apart, ..spec.clone() });
            shared += usize::from(Arc::ptr_eq(&previous, &found.spec));
            previous = found.spec;
        }
        assert!(shared > 200);
    }
}
