//! Flows: random ones against a reference, and ones too large for a slice.

mod large;
mod model;
mod reference;

use super::*;
use crate::queue::job::{Awaited, Member, RunIf};

fn names(after: &[impl ToString]) -> Awaited {
    after.iter().map(|name| name.to_string().into()).collect()
}

impl Rig {
    fn flow_job(&self, flow: &str, step: &str, after: Option<Awaited>, run_if: RunIf) -> Write {
        Write::Insert(self.new_job(|spec| {
            spec.member = Some(Arc::new(Member { flow: flow.into(), step: step.into(), after }));
            spec.run_if = run_if;
        }))
    }

    /// Ticks and commits until nothing more is due. Gives the most jobs that one commit wrote.
    fn work_off(&mut self) -> usize {
        let mut most = 0;
        loop {
            self.seal();
            self.tick_after(Duration::ZERO);
            let jobs = self.seal().jobs();
            most = most.max(jobs);
            if self.engine.next_tick().is_none_or(|due| due > self.now) {
                self.seal();
                self.seal();
                return most;
            }
        }
    }

    fn take_job(&mut self, id: JobId) -> Option<Receipt> {
        let scope = Scope { ids: Some([id].into()), queues: None };
        let tenure = Tenure::Leased(1000 * HOUR);
        self.take_with(ANN, |take| (take.scope, take.tenure) = (scope, tenure))?.first()?.receipt()
    }
}
