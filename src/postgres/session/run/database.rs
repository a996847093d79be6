//! CREATE DATABASE and DROP DATABASE.

use super::Run;
use crate::postgres::session::Response;
use crate::queue::{Client, Error};
use crate::sql::parse::DatabaseChange;
use crate::sql::refusal::{Refusal, Result};

pub async fn change_database(
    client: &mut Client,
    run: &Run,
    change: &DatabaseChange,
) -> Result<Response> {
    let purpose = run.purpose(change.tag(), None);
    let changed = match change {
        DatabaseChange::Create(name) => client.create_database(name, &purpose).await,
        DatabaseChange::Drop { name, may_be_missing, is_forced } => {
            match client.drop_database(name, *is_forced, &purpose).await {
                Ok(false) if !may_be_missing => Err(Error::NoSuchDatabase(name.as_str().into())),
                dropped => dropped.map(drop),
            }
        }
    };
    changed.map_err(Refusal::during(change.tag()))?;
    Ok(Response::plain(change.tag()))
}
