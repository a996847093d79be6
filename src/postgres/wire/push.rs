//! The notifications: jobs, revocations and heartbeats.

use super::backend::framed;
use crate::queue::Revocation;
use crate::queue::job::{Blob, Job, Receipt};
use bytes::{BufMut, BytesMut};
use std::convert::Infallible;

fn notification(out: &mut BytesMut, channel: [&str; 2], payload: impl FnOnce(&mut Json)) {
    framed(out, b'A', |out| {
        out.put_i32(SENDER_PID);
        for part in channel {
            out.put_slice(part.as_bytes());
        }
        out.put_u8(0);
        payload(&mut Json(out));
        out.put_u8(0);
    });
}

/// Some drivers drop a notification that bears their own connection's pid, which is never 0.
const SENDER_PID: i32 = 0;

pub fn job(out: &mut BytesMut, job: &Job, is_queue_named: bool) {
    let (spec, progress) = (&job.spec, &job.progress);
    let channel = if is_queue_named { ["jobs:", spec.queue.as_str()] } else { ["jobs", ""] };
    notification(out, channel, |json| {
        json.opening(job.receipt());
        json.raw(",\"queue\":").string(Some(spec.queue.as_str()));
        json.raw(",\"type\":").string(Some(&spec.kind));
        json.raw(",\"priority\":").number(spec.priority);
        json.raw(",\"attempts\":").number(progress.attempts);
        json.raw(",\"stage\":").number(progress.stage);
        json.raw(",\"checkpoint\":").document(progress.checkpoint.as_ref());
        json.raw(",\"strand\":").string(spec.strand.as_deref());
        json.raw(",\"meta\":").raw(spec.meta.as_deref().unwrap_or("null"));
        match &spec.member {
            Some(member) => {
                json.raw(",\"flow\":").string(Some(&member.flow));
                json.raw(",\"step\":").string(Some(&member.step));
            }
            None => _ = json.raw(",\"flow\":null,\"step\":null"),
        }
        json.raw(",\"payload\":").document(Some(&spec.payload));
        json.raw("}");
    });
}

pub fn revoked(out: &mut BytesMut, receipt: Receipt, why: Revocation) {
    let reason = match why {
        Revocation::Cancelled => "cancelled",
        Revocation::Killed => "killed",
        Revocation::Deleted => "deleted",
        Revocation::TimedOut => "timed_out",
        Revocation::LeaseExpired => "lease_expired",
    };
    notification(out, ["revoked", ""], |json| {
        json.opening(Some(receipt));
        json.raw(",\"reason\":").string(Some(reason));
        json.raw("}");
    });
}

pub fn heartbeat(out: &mut BytesMut) {
    notification(out, ["heartbeat", ""], |_| {});
}

/// Writes JSON in place, so that a payload is copied once and never parsed. Writing cannot fail.
struct Json<'a>(&'a mut BytesMut);

impl Json<'_> {
    fn raw(&mut self, text: &str) -> &mut Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }

    fn opening(&mut self, receipt: Option<Receipt>) {
        if let Some(receipt) = receipt {
            self.raw("{\"id\":").number(receipt.id.0);
            self.raw(",\"receipt\":\"");
            let Ok(()) = receipt.write(|part| {
                self.0.extend_from_slice(part);
                Ok::<_, Infallible>(())
            });
            self.raw("\"");
        }
    }

    fn number(&mut self, number: impl itoa::Integer) {
        self.raw(itoa::Buffer::new().format(number));
    }

    fn string(&mut self, text: Option<&str>) {
        let _ = serde_json::to_writer((&mut *self.0).writer(), &text);
    }

    fn document(&mut self, blob: Option<&Blob>) {
        self.raw(blob.and_then(Blob::text).map_or("null", |text| text));
    }
}
