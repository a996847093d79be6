//! `BACKUP TO STDOUT`.

use super::Run;
use crate::policy::Role;
use crate::query::Data;
use crate::refusal::Result;
use crate::session::{Session, Step, Transfer};
use crate::store::backup::Packer;

impl Session {
    pub(super) async fn backup(&mut self, run: &Run) -> Result<Step> {
        self.login.require(Role::Admin, "BACKUP")?;
        // A starting server has yet to find out whether its data is whole.
        self.indexed().await?;
        let (snapshot, engine) = (self.view().await?.snapshot, self.engine.engine.clone());
        let data = (Data::new(engine.clone()), false);
        let parts = self.batches(run, data, Vec::len, move |_| {
            let (entries, mut packer) =
                (snapshot.dump().map_err(|fault| engine.fail(fault))?, Packer::default());
            Ok(entries.map(move |entry| {
                entry.map(|entry| packer.pack(&entry)).map_err(|fault| engine.fail(fault))
            }))
        });
        Ok(Step::Copying { transfer: Transfer::Bytes(parts), is_binary: true, columns: 0 })
    }
}
