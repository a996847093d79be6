//! What can happen in a history.

use super::reference::{Limits, Rule, Settings};
use super::{interval, seconds};
use crate::queue::engine::Write;
use crate::queue::job::{QueueName, Status, Tenure, Timestamp, UniqueWhile};
use crate::queue::policy::{self, Kind, Matcher, Policy, QueueSettings, StrandRule, TypeSettings};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use std::collections::BTreeSet;
use std::sync::Arc;

pub const CLIENTS: usize = 3;

#[derive(Clone, Debug)]
pub struct Wish {
    pub queues: Vec<u8>,
    pub count: u32,
    pub lease: Option<i64>,
}

#[derive(Clone, Debug)]
pub enum Step {
    Enqueue {
        queue: u8,
        priority: i32,
        delay: i64,
        timeout: Option<i64>,
        is_large: bool,
        kind: u8,
        expires_in: Option<i64>,
        strand: Option<u8>,
        key: Option<(u8, UniqueWhile)>,
    },
    Take {
        client: usize,
        wish: Wish,
        wait: bool,
    },
    Listen {
        client: usize,
        wish: Wish,
    },
    /// Uses any receipt that was ever given, so most are stale.
    Settle {
        receipt: Index,
        verb: u8,
        delay: i64,
    },
    SetStatus {
        job: Index,
        status: Status,
    },
    Move {
        job: Index,
        queue: u8,
        priority: i32,
        strand: Option<u8>,
    },
    SetQueue {
        queue: u8,
        settings: Option<Settings>,
    },
    SetRule {
        strand: Option<u8>,
        rule: Option<Rule>,
    },
    SetType {
        kind: u8,
        settings: Option<Settings>,
    },
    Delete {
        job: Index,
    },
    Disconnect {
        client: usize,
    },
    Pass {
        seconds: i64,
    },
    Seal,
    Restart,
}

pub fn step() -> impl Strategy<Value = Step> {
    let limit = || option::of(1..12_i64);
    let strand = || option::weighted(0.7, 0..3_u8);
    let key = option::weighted(0.3, (0..2_u8, select(&UniqueWhile::ALL[..])));
    let wish = || {
        (vec(0..3_u8, 0..3), 0..4_u32, limit()).prop_map(|(queues, count, lease)| Wish {
            queues,
            count,
            lease,
        })
    };
    let status = select(&[Status::Ready, Status::Dead, Status::Cancelled][..]);
    prop_oneof![
        8 => (0..3_u8, -1..2, -3..6_i64, limit(), any::<bool>(), strand(), key, 0..3_u8, option::weighted(0.2, -1..30_i64))
            .prop_map(|(queue, priority, delay, timeout, is_large, strand, key, kind, expires_in)| Step::Enqueue { kind, expires_in, queue, priority, delay, timeout, is_large, strand, key }),
        1 => (0..3_u8, option::of(settings())).prop_map(|(queue, settings)| Step::SetQueue { queue, settings }),
        1 => (option::of(0..2_u8), option::weighted(0.7, rule())).prop_map(|(strand, rule)| Step::SetRule { strand, rule }),
        1 => (0..2_u8, option::of(settings())).prop_map(|(kind, settings)| Step::SetType { kind, settings }),
        5 => (0..CLIENTS, wish(), any::<bool>()).prop_map(|(client, wish, wait)| Step::Take { client, wish, wait }),
        2 => (0..CLIENTS, wish()).prop_map(|(client, wish)| Step::Listen { client, wish }),
        10 => (any::<Index>(), 0..6_u8, 0..3_i64).prop_map(|(receipt, verb, delay)| Step::Settle { receipt, verb, delay }),
        2 => (any::<Index>(), status).prop_map(|(job, status)| Step::SetStatus { job, status }),
        2 => (any::<Index>(), 0..3_u8, -1..2, strand()).prop_map(|(job, queue, priority, strand)| Step::Move { job, queue, priority, strand }),
        1 => any::<Index>().prop_map(|job| Step::Delete { job }),
        2 => (0..CLIENTS).prop_map(|client| Step::Disconnect { client }),
        5 => (1..9_i64).prop_map(|seconds| Step::Pass { seconds }),
        4 => Just(Step::Seal),
        1 => Just(Step::Restart),
    ]
}

pub fn queue_name(queue: u8) -> QueueName {
    queue.to_string().as_str().into()
}

pub fn time(seconds: i64) -> Timestamp {
    Timestamp(seconds * 1_000_000)
}

impl Wish {
    pub fn queue_names(&self) -> BTreeSet<QueueName> {
        self.queues.iter().copied().map(queue_name).collect()
    }

    pub fn tenure(&self) -> Tenure {
        self.lease.map_or(Tenure::Held, |length| Tenure::Leased(seconds(length as u64)))
    }
}

fn limits() -> impl Strategy<Value = Limits> {
    (option::of(0..4_u32), option::of((0..4_u32, 1..9_i64)))
        .prop_map(|(max_in_flight, rate)| Limits { max_in_flight, rate })
}

fn rule() -> impl Strategy<Value = Rule> {
    (option::of(limits()), any::<bool>(), any::<bool>()).prop_map(
        |(limits, is_ordered, halts_on_dead)| Rule {
            limits: limits.unwrap_or_default(),
            is_ordered,
            halts_on_dead,
        },
    )
}

fn settings() -> impl Strategy<Value = Settings> {
    (limits(), proptest::bool::weighted(0.1), option::weighted(0.2, 0..200_i64), any::<bool>())
        .prop_map(|(limits, is_paused, paused_until, is_fair)| Settings {
            limits,
            is_paused,
            paused_until,
            is_fair,
        })
}

fn real_limits(Limits { max_in_flight, rate }: Limits) -> policy::Limits {
    let (rate_limit, period) = rate.unzip();
    policy::Limits { max_in_flight, rate_limit, rate_period: interval(period.unwrap_or(1)) }
}

pub fn write_settings(queue: u8, settings: Option<Settings>) -> Write {
    let real = settings.map(|settings| QueueSettings {
        is_paused: settings.is_paused,
        paused_until: settings.paused_until.map(time),
        limits: real_limits(settings.limits),
        is_fair: settings.is_fair,
        ..QueueSettings::new(queue_name(queue))
    });
    Write::SetPolicy(
        Kind::Queue.key(queue.to_string()),
        real.map(|real| Policy::Queue(real.into())),
    )
}

pub fn write_type(kind: u8, settings: Option<Settings>) -> Write {
    let real = settings.map(|settings| TypeSettings {
        name: kind.to_string().into(),
        is_paused: settings.is_paused,
        paused_until: settings.paused_until.map(time),
        limits: real_limits(settings.limits),
    });
    Write::SetPolicy(Kind::Type.key(kind.to_string()), real.map(|real| Policy::Type(real.into())))
}

pub fn write_rule(strand: Option<u8>, rule: Option<Rule>) -> Write {
    let pattern: Arc<str> = strand.map_or(".*".into(), |strand| strand.to_string().into());
    let real = rule.map(|Rule { limits, is_ordered, halts_on_dead }| StrandRule {
        is_ordered,
        halts_on_dead,
        matcher: Matcher::try_from(format!("^{pattern}$")).unwrap(),
        pattern: pattern.clone(),
        limits: real_limits(limits),
        position: strand.is_none().into(),
    });
    Write::SetPolicy(
        Kind::StrandRule.key(pattern),
        real.map(|real| Policy::StrandRule(real.into())),
    )
}
