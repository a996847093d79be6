//! The COPY flow: a stream of data messages, in either direction.

use super::connection::Connection;
use super::inbox::Frame;
use super::{backend, frontend};
use crate::postgres::session::{Response, Rows, Tag, Transfer, offload_if};
use crate::sql::copy::{Decoder, Encoder};
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use bytes::{BufMut, Bytes, BytesMut};
use futures::TryStreamExt;
use futures::stream::BoxStream;
use pgwire::messages::copy::{CopyDone, CopyFail, CopyInResponse, CopyOutResponse};

/// Decoding more than this would hold up the event loop.
const MAX_INLINE_CHUNK_BYTES: usize = 16 << 10;

impl Connection {
    pub(super) async fn copy(
        &mut self,
        transfer: Transfer,
        is_binary: bool,
        columns: usize,
    ) -> Result<Response> {
        let (out, formats) = (self.link.outbox.tail(), vec![i16::from(is_binary); columns]);
        if matches!(transfer, Transfer::In(_)) {
            backend::put(out, &CopyInResponse::new(is_binary.into(), columns as i16, formats));
        } else {
            backend::put(out, &CopyOutResponse::new(is_binary.into(), columns as i16, formats));
        }
        self.link.outbox.flush();
        let count = match transfer {
            Transfer::In(decoder) => self.receive(decoder).await?,
            Transfer::Out(encoder, rows) => self.transmit(&encoder, rows).await?,
            Transfer::Bytes(parts) => self.pass_on(parts).await?,
        };
        Ok(Response::new(Tag::Counted("COPY", count), Vec::new()))
    }

    async fn receive(&mut self, mut decoder: Box<Decoder>) -> Result<usize> {
        let mut count = 0;
        loop {
            let chunk = self.next_chunk().await?;
            let (is_last, is_large) = (
                chunk.is_none(),
                chunk.as_ref().is_none_or(|chunk| chunk.len() > MAX_INLINE_CHUNK_BYTES),
            );
            let decode = offload_if(is_large, move || {
                let mut jobs = Vec::new();
                match chunk {
                    Some(chunk) => decoder.feed(&chunk, &mut jobs)?,
                    None => decoder.finish(&mut jobs)?,
                }
                Ok((decoder, jobs))
            });
            let jobs;
            (decoder, jobs) = self.link.during(decode).await?;
            count += jobs.len();
            self.link.during(self.session.add_copied(jobs)).await?;
            if is_last {
                return Ok(count);
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    /// `None` at CopyDone.
    async fn next_chunk(&mut self) -> Result<Option<Bytes>> {
        loop {
            self.link.inbox.note_handled();
            if !self.link.inbox.has_frame() {
                let arrival = async {
                    self.link
                        .until(|link| {
                            link.inbox.has_frame() || link.has_input_ended || link.must_close
                        })
                        .await;
                    Result::Ok(())
                };
                self.session.client.interruptible(arrival).await?;
            }
            match self.link.inbox.next_frame()? {
                Some(Frame { tag: b'd', body }) => return body.map(Some),
                Some(Frame { tag: b'c', .. }) => return Ok(None),
                Some(Frame { tag: b'H' | b'S', .. }) => {}
                Some(Frame { tag: b'f', body }) => {
                    let failure: CopyFail = frontend::decode(&body?)?;
                    let message = format!("COPY from stdin failed: {}", quoted(&failure.message));
                    return Err(Refusal::new(
                        SqlState::QUERY_CANCELED,
                        message,
                        "Nothing was stored.",
                    ));
                }
                None if self.link.must_close => return Err(Refusal::shutting_down()),
                _ => return Err(Refusal::malformed("COPY ended without CopyDone")),
            }
        }
    }

    async fn pass_on(
        &mut self,
        mut parts: BoxStream<'static, Result<Vec<Vec<u8>>>>,
    ) -> Result<usize> {
        let mut count = 0;
        while let Some(parts) =
            self.link.during(self.session.client.interruptible(parts.try_next())).await?
        {
            copy_data(self.link.outbox.tail(), |out| {
                for part in &parts {
                    out.put_slice(part);
                }
            });
            count += parts.len();
            self.wait_for_room().await?;
        }
        backend::put(self.link.outbox.tail(), &CopyDone::new());
        Ok(count)
    }

    async fn transmit(&mut self, encoder: &Encoder, mut rows: Rows) -> Result<usize> {
        let mut count = 0;
        copy_data(self.link.outbox.tail(), |out| encoder.header(out));
        while let Some(row) = self.next_row(&mut rows).await? {
            copy_data(self.link.outbox.tail(), |out| encoder.row(&row, out));
            count += 1;
        }
        copy_data(self.link.outbox.tail(), |out| encoder.trailer(out));
        backend::put(self.link.outbox.tail(), &CopyDone::new());
        Ok(count)
    }
}

/// Writes no message if there is nothing to put in it.
fn copy_data(out: &mut BytesMut, body: impl FnOnce(&mut BytesMut)) {
    const HEADER_BYTES: usize = 5;
    let start = out.len();
    backend::framed(out, b'd', body);
    if out.len() == start + HEADER_BYTES {
        out.truncate(start);
    }
}
