//! The quick run: seeded mutations of each target's samples, and what longer runs have found.

use super::TARGETS;
use fastrand::Rng;

const MUTATIONS: usize = 5000;

/// Each once made its target panic.
const FINDINGS: &[(&str, &[u8])] = &[];

fn mutated(samples: &[Vec<u8>], random: &mut Rng) -> Vec<u8> {
    let mut bytes = samples[random.usize(..samples.len())].clone();
    for _ in 0..random.u8(..4) {
        let (other, at) = (&samples[random.usize(..samples.len())], random.usize(..=bytes.len()));
        let new = match random.u8(..3) {
            0 => vec![random.u8(..)],
            1 => other
                .iter()
                .copied()
                .skip(random.usize(..=other.len()))
                .take(random.usize(..20))
                .collect(),
            _ => Vec::new(),
        };
        bytes.splice(at..bytes.len().min(at + random.usize(..3)), new);
    }
    bytes
}

#[test]
fn no_parser_panics() {
    for target in TARGETS {
        let (samples, mut random) = ((target.samples)(), Rng::with_seed(1));
        let found = FINDINGS
            .iter()
            .filter(|(name, _)| *name == target.name)
            .map(|(_, bytes)| bytes.to_vec());
        for bytes in
            found.chain(std::iter::repeat_with(|| mutated(&samples, &mut random)).take(MUTATIONS))
        {
            let outcome = std::panic::catch_unwind(|| (target.run)(&bytes));
            assert!(outcome.is_ok(), "{}: b\"{}\"", target.name, bytes.escape_ascii());
        }
    }
}
