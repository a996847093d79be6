//! Decides whether the regex crate finds the very match that PostgreSQL does.
//!
//! Both agree on whether a text matches, and where the match starts. PostgreSQL then takes the
//! longest match, and the crate the first that it tries: `a|ab` finds `ab` in one and `a` in the
//! other. They are sure to agree for two kinds of pattern, which cover most that people write.

use super::class::Outline;
use super::syntax::{Node, Tree};

pub fn matches_alike(tree: &Tree) -> bool {
    let end = Next { characters: Outline::default(), can_end: true };
    if tree.has_lazy {
        return !tree.has_greedy && is_flat(&tree.root);
    }
    is_flat(&tree.root) || is_trim(&tree.root) || is_predictable(&tree.root, end)
}

/// A row of repeated single characters, such as `(.*)@(.*)`. Of any two ways to match it, taking
/// the later of each boundary is a way too, so the greediest way is also the longest.
fn is_flat(node: &Node) -> bool {
    match node {
        Node::Class(_) | Node::Assertion(_) => true,
        Node::Sequence(parts) => parts.iter().all(is_flat),
        Node::Capture(body) => is_flat(body),
        Node::Repeat { body, .. } => matches!(**body, Node::Class(_)),
        Node::Choice(_) => false,
    }
}

/// The idiom `^\s+|\s+$`, whose second branch never takes more than its first.
fn is_trim(node: &Node) -> bool {
    let Node::Choice(branches) = node else { return false };
    let [Node::Sequence(first), Node::Sequence(second)] = branches.as_slice() else { return false };
    matches!(
        (first.as_slice(), second.as_slice()),
        ([Node::Assertion(_), a @ Node::Repeat { .. }], [b, Node::Assertion(_)]) if a == b && is_flat(a)
    )
}

/// What can come first in a part of a pattern.
#[derive(Clone, Copy)]
struct Next {
    characters: Outline,
    /// Whether the part can match without taking a character.
    can_end: bool,
}

impl Next {
    fn or(self, other: Self) -> Self {
        Self {
            characters: self.characters.union(other.characters),
            can_end: self.can_end || other.can_end,
        }
    }

    fn then(self, after: Self) -> Self {
        if self.can_end { Self { can_end: false, ..self }.or(after) } else { self }
    }
}

fn first(node: &Node) -> Next {
    let empty = Next { characters: Outline::default(), can_end: true };
    match node {
        Node::Class(class) => Next { characters: class.outline, can_end: false },
        Node::Assertion(_) => empty,
        Node::Sequence(parts) => parts.iter().map(first).fold(empty, Next::then),
        Node::Choice(branches) => branches.iter().map(first).reduce(Next::or).unwrap_or(empty),
        Node::Capture(body) => first(body),
        Node::Repeat { body, min: 0, .. } => first(body).or(empty),
        Node::Repeat { body, .. } => first(body),
    }
}

/// Whether the text settles every choice, and going on is always tried before ending.
fn is_predictable(node: &Node, mut after: Next) -> bool {
    match node {
        Node::Class(_) | Node::Assertion(_) => true,
        Node::Capture(body) => is_predictable(body, after),
        Node::Sequence(parts) => parts.iter().rev().all(|part| {
            let follows = after;
            after = first(part).then(follows);
            is_predictable(part, follows)
        }),
        Node::Choice(branches) => {
            are_exclusive(branches, after)
                && branches.iter().all(|branch| is_predictable(branch, after))
        }
        Node::Repeat { body, min, max } => {
            let (again, is_loop) = (first(body), *max != Some(1));
            let inside: &Node = if let Node::Capture(inside) = &**body { inside } else { body };
            // The two differ on a group that is left out of the last round, or of every round.
            !(again.can_end || *max == Some(0) || (is_loop && has_capture(inside)))
                && (*max == Some(*min) || !again.characters.overlaps(after.characters))
                && is_predictable(body, if is_loop { again.or(after) } else { after })
        }
    }
}

fn are_exclusive(branches: &[Node], after: Next) -> bool {
    let starts: Vec<(Next, Vec<Outline>)> =
        branches.iter().map(|branch| (first(branch), fixed_start(branch))).collect();
    starts.iter().enumerate().all(|(index, (a, a_fixed))| {
        starts[index + 1..].iter().all(|(b, b_fixed)| {
            let may_stop_early = a.can_end && (b.can_end || after.can_end);
            let differ_at_once = !a.then(after).characters.overlaps(b.then(after).characters);
            (differ_at_once && !may_stop_early)
                || a_fixed.iter().zip(b_fixed).any(|(a, b)| !a.overlaps(*b))
        })
    })
}

/// The characters that every match of a branch begins with.
fn fixed_start(branch: &Node) -> Vec<Outline> {
    let Node::Sequence(parts) = branch else { return Vec::new() };
    let outline =
        |part: &Node| if let Node::Class(class) = part { Some(class.outline) } else { None };
    parts.iter().filter(|part| !matches!(part, Node::Assertion(_))).map_while(outline).collect()
}

fn has_capture(node: &Node) -> bool {
    match node {
        Node::Class(_) | Node::Assertion(_) => false,
        Node::Sequence(parts) | Node::Choice(parts) => parts.iter().any(has_capture),
        Node::Capture(_) => true,
        Node::Repeat { body, .. } => has_capture(body),
    }
}
