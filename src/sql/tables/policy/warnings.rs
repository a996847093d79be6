//! Rows that are valid, and most likely do not do what their writer meant.

use crate::queue::job::Timestamp;
use crate::queue::policy::{Kind, Policies, Policy, QueueSettings, StrandRule, TypeSettings};
use crate::sql::refusal::{Refusal, SqlState, quoted};

/// `all` are the policies with the new row among them.
pub fn warning(
    old: Option<&Policy>,
    new: &Policy,
    all: &Policies,
    now: Timestamp,
) -> Option<Refusal> {
    let (message, hint) = match (old, new) {
        (_, Policy::Queue(queue)) => {
            let paused =
                Policy::Queue(QueueSettings { is_paused: true, ..(**queue).clone() }.into());
            of_pause("queue", new, (queue.is_paused, queue.paused_until), old == Some(&paused), now)
        }
        (_, Policy::Type(kind)) => {
            let paused = Policy::Type(TypeSettings { is_paused: true, ..(**kind).clone() }.into());
            of_pause("type", new, (kind.is_paused, kind.paused_until), old == Some(&paused), now)
        }
        (_, Policy::StrandRule(rule)) => of_rule(rule, all),
        _ => None,
    }?;
    Some(Refusal::new(SqlState::WARNING, message, hint))
}

/// `was_only_paused` is whether the old row was the same, but with `paused` true.
fn of_pause(
    what: &str,
    new: &Policy,
    (is_paused, paused_until): (bool, Option<Timestamp>),
    was_only_paused: bool,
    now: Timestamp,
) -> Option<(String, &'static str)> {
    let name = quoted(&new.key().name);
    if paused_until <= Some(now) {
        None
    } else if is_paused {
        let message = format!("{what} {name} stays paused after paused_until, as paused is true");
        Some((message, "For a pause that ends by itself, set paused to false."))
    } else {
        let message = format!("{what} {name} stays paused until paused_until");
        was_only_paused.then_some((message, "To resume it now, set paused_until to NULL."))
    }
}

fn of_rule(rule: &StrandRule, all: &Policies) -> Option<(String, &'static str)> {
    let pattern = quoted(&rule.pattern);
    if rule.halts_on_dead && !rule.is_ordered {
        let message = format!("halt_on_dead has no effect, as the rule {pattern} is not ordered");
        return Some((message, "Set ordered too."));
    }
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
            && other.matcher.is_match(&literal.pattern)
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
