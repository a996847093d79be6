//! What a command can tell the worker beside its exit status.
//!
//! It writes JSON objects, one after another, to a pipe that it inherits. So it needs no connection,
//! no library and no file.

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::Notify;

/// The server's limit on a result.
const MAX_REPORT_BYTES: usize = 16 << 20;
/// The next attempt gets it in a variable, and Linux allows one 128 KiB.
const MAX_PROGRESS_BYTES: usize = 120 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Report {
    result: Option<Box<RawValue>>,
    progress: Option<Box<RawValue>>,
    bury: Option<bool>,
}

/// What one command has reported, apart from its progress.
#[derive(Default)]
pub struct Reported {
    pub result: Option<String>,
    /// Whether a failure is for good.
    pub buries: bool,
    /// The bytes that are not a whole report yet.
    rest: Vec<u8>,
    fault: Option<String>,
}

/// The latest progress of each job that the server has not been told of, by receipt.
#[derive(Default)]
pub struct Progress {
    pub unsent: Mutex<BTreeMap<String, String>>,
    pub changed: Notify,
}

impl Reported {
    /// Reads to the end, even after a fault, or the command would block.
    pub async fn read(
        &mut self,
        mut pipe: impl AsyncRead + Unpin,
        receipt: &str,
        progress: &Progress,
    ) {
        while let Ok(1..) = pipe.read_buf(&mut self.rest).await {
            // A long report comes in many parts, and is not parsed anew for each.
            if self.fault.is_none() && self.rest.trim_ascii_end().ends_with(b"}") {
                self.take_whole_reports(receipt, progress);
            }
            if self.rest.len() > MAX_REPORT_BYTES {
                self.fault.get_or_insert("a report is over 16 MiB".into());
            }
            if self.fault.is_some() {
                self.rest.clear();
            }
        }
    }

    fn take_whole_reports(&mut self, receipt: &str, progress: &Progress) {
        let mut reports = serde_json::Deserializer::from_slice(&self.rest).into_iter::<Report>();
        for report in reports.by_ref() {
            match report {
                Ok(report) => {
                    self.result =
                        report.result.map(|json| json.get().into()).or(self.result.take());
                    self.buries = report.bury.unwrap_or(self.buries);
                    if let Some(json) = report.progress {
                        if json.get().len() > MAX_PROGRESS_BYTES {
                            self.fault = Some("its progress is over 120 KiB".into());
                            break;
                        }
                        progress.unsent.lock().insert(receipt.into(), json.get().into());
                        progress.changed.notify_one();
                    }
                }
                Err(cause) if cause.is_eof() => break,
                Err(cause) => {
                    self.fault = Some(cause.to_string());
                    break;
                }
            }
        }
        let taken = reports.byte_offset();
        self.rest.drain(..taken);
    }

    /// To be asked once the command has ended.
    pub fn fault(&self) -> Option<String> {
        let is_cut_short = !self.rest.trim_ascii().is_empty();
        let fault =
            self.fault.as_deref().or(is_cut_short.then_some("it is not a whole JSON object"))?;
        Some(format!("what the command wrote to JOBWIRE_REPORT cannot be read: {fault}"))
    }
}
