//! Checks that each job's history is linearizable: that a single server could have given every
//! answer, with each step taking effect at one instant between its request and its reply.

use super::{Answer, History, Name, Row, Sight, Time, Verb};
use itertools::Itertools;
use std::collections::{BTreeMap, HashSet};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum State<'a> {
    Absent,
    /// With the receipt whose late ack may still be accepted. It may be with a client that never
    /// heard of it.
    Waiting(Option<&'a str>),
    InFlight(&'a str),
    Completed(&'a str),
}

#[derive(Clone, Copy, Debug)]
enum Step<'a> {
    Enqueue,
    Deliver(&'a str),
    /// Its session has ended, or its time has run out.
    Lose(&'a str),
    Settle(&'a str, Verb),
    /// A settlement was refused.
    Stale(&'a str),
    See(&'a Sight),
    /// The receipt that the final row names, if it is complete.
    End(Option<&'a str>),
}

/// One that ends at `Time::MAX` need not have happened.
type Span<'a> = (Time, Time, Step<'a>);

impl<'a> State<'a> {
    /// `None` if a single server would not do that.
    fn after(self, step: Step<'a>) -> Option<Self> {
        use State::{Absent, Completed, InFlight, Waiting};
        Some(match (self, step) {
            (Absent, Step::Enqueue) => Waiting(None),
            (Waiting(_), Step::Deliver(receipt)) => InFlight(receipt),
            (InFlight(live), Step::Lose(receipt)) if live == receipt => Waiting(Some(live)),
            (InFlight(live), Step::Settle(receipt, verb)) if live == receipt => match verb {
                Verb::Ack => Completed(live),
                Verb::Fail | Verb::Release | Verb::Yield => Waiting(None),
                Verb::Touch => self,
            },
            (Waiting(Some(late)), Step::Settle(receipt, Verb::Ack)) if late == receipt => {
                Completed(late)
            }
            (_, Step::Stale(receipt)) if self != InFlight(receipt) => self,
            (InFlight(live), Step::See(Sight::InFlight(receipt))) if live == receipt => self,
            (Absent, Step::See(Sight::Absent))
            | (Waiting(_), Step::See(Sight::Waiting))
            | (Completed(_), Step::See(Sight::Completed))
            | (Waiting(_) | InFlight(_), Step::End(None)) => self,
            (Completed(by), Step::End(Some(receipt))) if by == receipt => self,
            _ => return None,
        })
    }
}

pub fn check(history: &History, rows: &[Row]) -> Result<(), String> {
    let is_checked = |name: &Name| !history.has_gone_back && !history.merged.contains(name);
    for (name, mut spans) in spans(history, rows).into_iter().filter(|(name, _)| is_checked(name)) {
        spans.sort_by_key(|span| span.0);
        if !can_order(&spans, State::Absent, vec![false; spans.len()], &mut HashSet::new()) {
            let steps = spans.iter().map(|span| format!("{span:?}")).join("\n");
            return Err(format!("the history of job {name} is not linearizable:\n{steps}"));
        }
    }
    Ok(())
}

/// Wing and Gong's search, which remembers where it has failed.
fn can_order<'a>(
    spans: &[Span<'a>],
    state: State<'a>,
    taken: Vec<bool>,
    tried: &mut HashSet<(State<'a>, Vec<bool>)>,
) -> bool {
    let left = || spans.iter().enumerate().filter(|(place, _)| !taken[*place]);
    let deadline = left().map(|(_, span)| span.1).min().unwrap_or(Time::MAX);
    deadline == Time::MAX
        || tried.insert((state, taken.clone()))
            && left().filter(|(_, span)| span.0 < deadline).any(|(place, span)| {
                state.after(span.2).is_some_and(|next| {
                    let mut taken = taken.clone();
                    taken[place] = true;
                    can_order(spans, next, taken, tried)
                })
            })
}

fn spans<'a>(history: &'a History, rows: &'a [Row]) -> BTreeMap<Name, Vec<Span<'a>>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    let mut add = |name: Name, from, to, step| all.entry(name).or_default().push((from, to, step));
    for request in &history.requests {
        let (sent, answered, is_refused) =
            (request.sent, request.answered, request.answer == Answer::Refused);
        for &(name, _) in request.jobs.iter().filter(|_| !is_refused) {
            add(name, sent, answered, Step::Enqueue);
        }
        let Some((receipt, verb)) = &request.settles else { continue };
        let name = history.jobs_by_receipt[receipt].0;
        if !is_refused {
            add(name, sent, answered, Step::Settle(receipt, *verb));
        // A chain may have been refused for a key instead.
        } else if request.jobs.is_empty() {
            add(name, sent, answered, Step::Stale(receipt));
        }
    }
    for delivery in &history.deliveries {
        let safe_until = delivery.holder.map_or(0, |session| history.sessions[session.0]);
        add(delivery.name, delivery.asked, delivery.seen, Step::Deliver(&delivery.receipt));
        add(delivery.name, safe_until, Time::MAX, Step::Lose(&delivery.receipt));
    }
    for reading in &history.readings {
        let sight = match &reading.sight {
            Sight::InFlight(unheard) if !history.jobs_by_receipt.contains_key(unheard) => {
                &Sight::Waiting
            }
            sight => sight,
        };
        add(reading.name, reading.asked, reading.seen, Step::See(sight));
    }
    for row in rows {
        add(row.name, history.now + 1, history.now + 2, Step::End(row.acked_by.as_deref()));
    }
    all
}

#[test]
fn stale_reads_and_jobs_taken_from_their_holders_are_not_linearizable() {
    let holds = |spans: &[Span]| {
        can_order(spans, State::Absent, vec![false; spans.len()], &mut HashSet::new())
    };
    let (enqueue, first) = ((1, 4, Step::Enqueue), (5, 6, Step::Deliver("a")));
    assert!(holds(&[enqueue, (3, 6, Step::See(&Sight::Absent))]));
    assert!(!holds(&[enqueue, (5, 6, Step::See(&Sight::Absent))]));
    let second = (7, 9, Step::Deliver("b"));
    assert!(holds(&[enqueue, first, second, (8, Time::MAX, Step::Lose("a"))]));
    assert!(!holds(&[enqueue, first, second, (10, Time::MAX, Step::Lose("a"))]));
}
