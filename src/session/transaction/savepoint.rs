//! Savepoints.

use super::Phase;
use super::Transaction;
use crate::refusal::{Refusal, Result, SqlState, quoted};
use crate::session::draft::Mark;
use crate::session::{Progress, Session, State};
use crate::settings::Settings;

const MAX_SAVEPOINTS: usize = 100_000;

pub struct Savepoint {
    name: String,
    state: State,
    lasting: Option<Settings>,
    draft: Mark,
    taken: usize,
    pub reserved: usize,
}

impl Session {
    pub(super) fn savepoint(&mut self, name: &str) -> Result<()> {
        self.no_block("SAVEPOINT").map_or(Ok(()), Err)?;
        let Transaction { lasting, draft, taken, reserved, savepoints, .. } = &mut self.transaction;
        if savepoints.len() == MAX_SAVEPOINTS {
            let message = format!("a transaction can have at most {MAX_SAVEPOINTS} savepoints");
            return Err(Refusal::new(
                SqlState::LIMIT_EXCEEDED,
                message,
                "RELEASE those that are no longer needed.",
            ));
        }
        let (state, lasting) = (self.state.clone(), lasting.clone());
        savepoints.push(Savepoint {
            name: name.into(),
            state,
            lasting,
            draft: draft.mark(),
            taken: taken.len(),
            reserved: *reserved,
        });
        Ok(())
    }

    pub(super) fn find_savepoint(&self, name: &str) -> Result<usize> {
        self.no_block("a savepoint").map_or(Ok(()), Err)?;
        self.transaction.savepoints.iter().rposition(|savepoint| savepoint.name == name).ok_or_else(
            || {
                let message = format!("savepoint {} does not exist", quoted(name));
                Refusal::new(SqlState::INVALID_SAVEPOINT, message, "Make it with SAVEPOINT first.")
            },
        )
    }

    pub(super) fn rollback_to(&mut self, name: &str) -> Result<()> {
        let index = self.find_savepoint(name)?;
        let transaction = &mut self.transaction;
        transaction.savepoints.truncate(index + 1);
        let savepoint = &transaction.savepoints[index];
        transaction.phase = Phase::Block;
        transaction.lasting = savepoint.lasting.clone();
        transaction.draft.rewind(savepoint.draft.clone());
        self.state = savepoint.state.clone();
        let (taken, reserved) = (savepoint.taken, savepoint.reserved);
        let undone = &self.transaction.taken[taken..];
        self.portals.retain(|_, portal| match &portal.progress {
            Progress::Started(outcome) => {
                outcome.rows.next_taken().is_none_or(|next| !undone.contains(&next))
            }
            Progress::Bound(_) => true,
        });
        self.lose_taken(taken);
        self.release_keys(reserved);
        self.share.shrink_to(self.transaction.draft.bytes());
        Ok(())
    }
}
