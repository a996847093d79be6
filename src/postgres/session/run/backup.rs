//! `BACKUP TO STDOUT`.

use super::Run;
use super::read::{self, Input};
use crate::postgres::session::{Step, Transfer};
use crate::queue::Client;
use crate::sql::refusal::{Refusal, Result};

pub async fn backup(client: &mut Client, run: &Run) -> Result<Step> {
    let read_parts =
        client.backup(&run.purpose("BACKUP", None)).await.map_err(Refusal::during("BACKUP"))?;
    let parts = read::batches(run, Input::default(), Vec::len, move |_| {
        Ok(read_parts()?.map(|part| Ok(part?)))
    });
    Ok(Step::Copying { transfer: Transfer::Bytes(parts), is_binary: true, columns: 0 })
}
