//! Rows that are valid, and most likely do not do what their writer meant.

use crate::queue::job::Timestamp;
use crate::queue::policy::{Kind, Policies, Policy, QueueSettings, StrandRule};
use crate::sql::refusal::{Refusal, SqlState, quoted};

/// `all` are the policies with the new row among them.
pub fn warning(
    old: Option<&Policy>,
    new: &Policy,
    all: &Policies,
    now: Timestamp,
) -> Option<Refusal> {
    let (message, hint) = match (old, new) {
        (Some(Policy::Queue(old)), Policy::Queue(new)) => of_queue(Some(old), new, now),
        (_, Policy::Queue(new)) => of_queue(None, new, now),
        (_, Policy::StrandRule(rule)) => of_rule(rule, all),
        _ => None,
    }?;
    Some(Refusal::new(SqlState::WARNING, message, hint))
}

fn of_queue(
    old: Option<&QueueSettings>,
    new: &QueueSettings,
    now: Timestamp,
) -> Option<(String, &'static str)> {
    let name = quoted(new.name.as_str());
    if new.paused_until <= Some(now) {
        None
    } else if new.is_paused {
        Some((
            format!("queue {name} stays paused after paused_until, as paused is true"),
            "For a pause that ends by itself, set paused to false.",
        ))
    } else {
        let is_resumed =
            old.is_some_and(|old| QueueSettings { is_paused: false, ..old.clone() } == *new);
        is_resumed.then(|| {
            (
                format!("queue {name} stays paused until paused_until"),
                "To resume it now, set paused_until to NULL.",
            )
        })
    }
}

fn of_rule(rule: &StrandRule, all: &Policies) -> Option<(String, &'static str)> {
    let pattern = quoted(&rule.pattern);
    let is_literal = |text: &str| !text.contains(|c| "\\.^$*+?()[]{}|%".contains(c));
    if rule.pattern.strip_suffix(['*', '%']).is_some_and(is_literal) {
        return Some((
            format!("{pattern} is read as a regular expression, and not as a wildcard"),
            "To match any ending, write .* instead.",
        ));
    }
    let shadowed = |literal: &StrandRule, other: &StrandRule| {
        is_literal(&literal.pattern)
            && (other.position, &other.pattern) < (literal.position, &literal.pattern)
            && other.matcher.0.is_match(&literal.pattern)
    };
    all.of_kind(Kind::StrandRule).find_map(|policy| {
        let Policy::StrandRule(other) = policy else { return None };
        let (later, first) =
            [(rule, &**other), (other, rule)].into_iter().find(|(a, b)| shadowed(a, b))?;
        let message = format!(
            "the rule {} has no effect, as {} comes first",
            quoted(&later.pattern),
            quoted(&first.pattern)
        );
        Some((message, "Give it a lower position."))
    })
}
