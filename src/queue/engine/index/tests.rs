use super::sorted::Sorted;
use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};

#[test]
fn a_sorted_set_agrees_with_a_b_tree() {
    for seed in 0..50 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut set, mut model) = (Sorted::default(), BTreeSet::new());
        for step in 0..600_u32 {
            let member = match random.u8(..4) {
                0 => step,
                1 => model.first().copied().unwrap_or(0),
                _ => random.u32(..=step),
            };
            assert_eq!(set.contains(&member), model.contains(&member));
            if model.remove(&member) {
                set.remove(&member);
            } else {
                model.insert(member);
                set.insert(member);
            }
            assert!(set.iter().eq(&model), "seed {seed}");
            assert_eq!(set.first(), model.first());
            let bound = random.u32(..=step).max(model.first().copied().unwrap_or(0));
            assert_eq!(set.next_after(&bound), model.range((Excluded(bound), Unbounded)).next());
        }
    }
}
