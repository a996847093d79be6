//! Decides whether the regex crate finds the very match that PostgreSQL does.
//!
//! Both agree on whether a text matches, and where the match starts. PostgreSQL then takes the
//! longest match, and the crate the first that it tries: `a|ab` finds `ab` in one and `a` in the
//! other. They are sure to agree for two kinds of pattern, which cover most that people write.

use super::class::CharMask;
use super::syntax::{Node, Tree};

/// Whether the two are sure to agree. `false` may only mean that it could not be shown.
pub fn matches_alike(tree: &Tree) -> bool {
    let end = FirstSet { characters: CharMask::default(), can_end: true };
    if tree.has_lazy {
        return is_flat(&tree.root) && (!tree.has_greedy || has_fixed_end(&tree.root));
    }
    is_flat(&tree.root) || is_trim(&tree.root) || is_deterministic(&tree.root, end)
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

/// Such as `^(.*?):.*$`. PostgreSQL lets the first preference decide the whole match's length, which
/// does not matter if it must reach the end. It treats each group so too, so none may mix the two.
fn has_fixed_end(root: &Node) -> bool {
    let Node::Sequence(parts) = root else { return false };
    parts.last() == Some(&Node::Assertion("$"))
        && !parts.iter().any(|part| has_preference(part, true) && has_preference(part, false))
}

fn has_preference(node: &Node, lazy: bool) -> bool {
    match node {
        Node::Class(_) | Node::Assertion(_) => false,
        Node::Sequence(parts) | Node::Choice(parts) => {
            parts.iter().any(|part| has_preference(part, lazy))
        }
        Node::Capture(body) => has_preference(body, lazy),
        Node::Repeat { is_lazy, .. } => *is_lazy == Some(lazy),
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

/// What can come first in a part of a pattern, as in an LL(1) grammar.
#[derive(Clone, Copy)]
struct FirstSet {
    characters: CharMask,
    /// Whether the part can match without taking a character.
    can_end: bool,
}

impl FirstSet {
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

fn first(node: &Node) -> FirstSet {
    let empty = FirstSet { characters: CharMask::default(), can_end: true };
    match node {
        Node::Class(class) => FirstSet { characters: class.mask, can_end: false },
        Node::Assertion(_) => empty,
        Node::Sequence(parts) => parts.iter().map(first).fold(empty, FirstSet::then),
        Node::Choice(branches) => branches.iter().map(first).reduce(FirstSet::or).unwrap_or(empty),
        Node::Capture(body) => first(body),
        Node::Repeat { body, min: 0, .. } => first(body).or(empty),
        Node::Repeat { body, .. } => first(body),
    }
}

/// Whether the text settles every choice, and going on is always tried before ending.
///
/// `after` is what can follow the node. In `(ab)*c`, an `a` means another round and a `c` means
/// the end of the loop. In `(ab)*a`, an `a` could mean either.
fn is_deterministic(node: &Node, mut after: FirstSet) -> bool {
    match node {
        Node::Class(_) | Node::Assertion(_) => true,
        Node::Capture(body) => is_deterministic(body, after),
        Node::Sequence(parts) => parts.iter().rev().all(|part| {
            let follows = after;
            after = first(part).then(follows);
            is_deterministic(part, follows)
        }),
        Node::Choice(branches) => {
            are_exclusive(branches, after)
                && branches.iter().all(|branch| is_deterministic(branch, after))
        }
        Node::Repeat { body, min, max, .. } => {
            let (again, is_loop) = (first(body), *max != Some(1));
            let inside: &Node = if let Node::Capture(inside) = &**body { inside } else { body };
            // The two differ on a group that is left out of the last round, or of every round.
            !(again.can_end || *max == Some(0) || (is_loop && has_capture(inside)))
                && (*max == Some(*min) || !again.characters.overlaps(after.characters))
                && is_deterministic(body, if is_loop { again.or(after) } else { after })
        }
    }
}

/// Whether no two branches can match at the same place.
fn are_exclusive(branches: &[Node], after: FirstSet) -> bool {
    let starts: Vec<(FirstSet, Vec<CharMask>)> =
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
fn fixed_start(branch: &Node) -> Vec<CharMask> {
    let Node::Sequence(parts) = branch else { return Vec::new() };
    let mask = |part: &Node| if let Node::Class(class) = part { Some(class.mask) } else { None };
    parts.iter().filter(|part| !matches!(part, Node::Assertion(_))).map_while(mask).collect()
}

fn has_capture(node: &Node) -> bool {
    match node {
        Node::Class(_) | Node::Assertion(_) => false,
        Node::Sequence(parts) | Node::Choice(parts) => parts.iter().any(has_capture),
        Node::Capture(_) => true,
        Node::Repeat { body, .. } => has_capture(body),
    }
}
