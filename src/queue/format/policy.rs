//! The schemas of policies.

use super::{Decoder, Error, Result, Stored, fields, records, variants, wraps};
use crate::queue::job::{DatabaseId, Interval, QueueName, Timestamp};
use crate::queue::policy::{
    Binding, Bookmark, Cron, Database, Kind, Limits, Matcher, MessageQueue, Policy, PolicyKey,
    QueueSettings, Roles, Schedule, StrandRule, TypeSettings, User, Verifier,
};
use std::collections::BTreeMap;
use std::sync::Arc;

records!(Policy = 1);

variants!(Policy {
    0 User(user: Arc<User>),
    1 Queue(settings: Arc<QueueSettings>),
    2 StrandRule(rule: Arc<StrandRule>),
    3 Cron(cron: Arc<Cron>),
    4 Type(settings: Arc<TypeSettings>),
    5 Database(database: Database),
    6 MessageQueue(queue: Arc<MessageQueue>),
    7 Binding(binding: Arc<Binding>),
    8 Bookmark(bookmark: Arc<Bookmark>),
});

variants!(Kind { 0 User, 1 Queue, 2 StrandRule, 3 Cron, 4 Type, 5 Database, 6 MessageQueue, 7 Binding, 8 Bookmark });
fields!(PolicyKey { kind: Kind, name: Arc<str> });

fields!(User {
    name: Arc<str>,
    created_at: Timestamp,
    roles: Roles,
    verifier: Option<Verifier>,
    grants: BTreeMap<DatabaseId, Roles>,
});

fields!(Verifier { iterations: u32, salt: Vec<u8>, stored_key: [u8; 32], server_key: [u8; 32] });
wraps!(Roles(u8), DatabaseId(u64));
fields!(Database { id: DatabaseId, name: Arc<str> });

fields!(QueueSettings {
    name: QueueName,
    limits: Limits,
    is_paused: bool,
    paused_until: Option<Timestamp>,
    is_fair: bool,
    keep_completed: Option<Interval>,
    keep_dead: Option<Interval>,
});

fields!(StrandRule { pattern: Arc<str>, matcher: Matcher, limits: Limits, position: i32, is_ordered: bool, halts_on_dead: bool });
fields!(TypeSettings { name: Arc<str>, limits: Limits, is_paused: bool, paused_until: Option<Timestamp> });
fields!(Limits { rate_period: Interval, rate_limit: Option<u32>, max_in_flight: Option<u32> });

fields!(Cron {
    name: Arc<str>,
    schedule: Schedule,
    queue: QueueName,
    kind: Arc<str>,
    payload: Arc<str>,
    max_attempts: u32,
    next_run_at: Option<Timestamp>,
    last_run_at: Option<Timestamp>,
    priority: i32,
    strand: Option<Arc<str>>,
    unique_key: Option<Arc<str>>,
    timeout: Option<Interval>,
    meta: Option<Arc<str>>,
    expires_after: Option<Interval>,
});

fields!(MessageQueue { name: QueueName, created_at: Timestamp, sent: u64, is_unlogged: bool });
fields!(Binding { pattern: Arc<str>, queue: QueueName, bound_at: Timestamp });
fields!(Bookmark { name: Arc<str>, position: Arc<str> });

fields!(Schedule { fields: Arc<str>, time_zone: Arc<str> });

/// Its pattern.
impl Stored for Matcher {
    fn write(&self, out: &mut Vec<u8>) {
        self.source.write(out);
    }

    fn read(input: &mut Decoder) -> Result<Self> {
        Self::stored(String::read(input)?).map_err(Error::Malformed)
    }
}
