//! The four tables of settings, and what sets each apart.

use crate::tools::web::view::form::{Field, Input, field};
use crate::tools::web::visit::Standing;

pub struct Kind {
    pub path: &'static str,
    pub table: &'static str,
    pub noun: &'static str,
    /// The first is the primary key.
    fields: &'static [Field],
    /// Otherwise it takes an admin.
    is_for_operators: bool,
    pub pause: &'static str,
    pub resume: &'static str,
    pub on_delete: &'static str,
}

const PAUSED: Field = field("paused", Input::Flag, "Jobs are accepted, and none is delivered.");
const PAUSED_UNTIL: Field =
    field("paused_until", Input::Text, "A pause that ends by itself, at this time in UTC.");
const MAX_IN_FLIGHT: Field = field(
    "max_in_flight",
    Input::Text,
    "The most jobs that may run at once. If empty, any number.",
);
const RATE_LIMIT: Field =
    field("rate_limit", Input::Text, "The most deliveries in one period. If empty, any number.");
const RATE_PERIOD: Field = field("rate_period", Input::Text, "Such as 1 min. If empty, 1 s.");

pub const QUEUES: Kind = Kind {
    path: "/queues",
    table: "queues",
    noun: "queue",
    fields: &[
        field("name", Input::Required, "As jobs give it in their queue."),
        MAX_IN_FLIGHT,
        RATE_LIMIT,
        RATE_PERIOD,
        field(
            "keep_completed",
            Input::Text,
            "How long completed and cancelled jobs are kept. If empty, as the server says.",
        ),
        field("keep_dead", Input::Text, "Such as 30 days. If empty, until they are deleted."),
        PAUSED,
        PAUSED_UNTIL,
        field("fair", Input::Flag, "Strands take turns."),
    ],
    is_for_operators: true,
    pause: "paused = true",
    resume: "paused = false, paused_until = NULL",
    on_delete: "Its limits, its pause and its retention go back to the defaults. Its jobs stay, for as long as those allow.",
};

pub const TYPES: Kind = Kind {
    path: "/types",
    table: "job_types",
    noun: "type",
    fields: &[
        field("name", Input::Required, "As jobs give it in their type."),
        MAX_IN_FLIGHT,
        RATE_LIMIT,
        RATE_PERIOD,
        PAUSED,
        PAUSED_UNTIL,
    ],
    on_delete: "Its limits and its pause end. Its jobs stay.",
    ..QUEUES
};

pub const RULES: Kind = Kind {
    path: "/rules",
    table: "strand_rules",
    noun: "strand rule",
    fields: &[
        field(
            "pattern",
            Input::Required,
            "A regular expression for the whole strand, such as shop:.*",
        ),
        field("position", Input::Text, "Of the rules that match, the lowest applies. If empty, 0."),
        field(
            "max_in_flight",
            Input::Text,
            "For each strand. 0 pauses them. If empty, any number.",
        ),
        RATE_LIMIT,
        RATE_PERIOD,
        field("ordered", Input::Flag, "One job at a time, by id."),
        field("halt_on_dead", Input::Flag, "If ordered, a dead job holds up the rest."),
    ],
    is_for_operators: false,
    // A rule has no column for a pause, so one is offered only where it loses no cap.
    pause: "max_in_flight = coalesce(max_in_flight, 0)",
    resume: "max_in_flight = nullif(max_in_flight, 0)",
    on_delete: "Its strands come under the next rule that matches, or under none.",
};

pub const CRONS: Kind = Kind {
    path: "/crons",
    table: "crons",
    noun: "cron",
    fields: &[
        field("name", Input::Required, "For people."),
        field("type", Input::Required, "What its jobs run."),
        field("schedule", Input::Required, "Such as 30 9 * * MON-FRI, or @daily."),
        field("time_zone", Input::Text, "Such as Europe/Paris. If empty, UTC."),
        field("payload", Input::Json, "Each job's input, as JSON."),
        field("meta", Input::Json, "JSON about each job."),
        field("queue", Input::Text, "If empty, default."),
        field("priority", Input::Text, "Lower runs first. If empty, 0."),
        field("strand", Input::Text, "For the strand rules."),
        field("unique_key", Input::Text, "A tick is skipped while a job holds it."),
        field("timeout", Input::Text, "How long a run may take, such as 5 min."),
        field("max_attempts", Input::Text, "If empty, 25."),
        field("expires_after", Input::Text, "How long after its tick a job may still start."),
        field("paused", Input::Flag, "Ticks are skipped."),
    ],
    is_for_operators: false,
    pause: "paused = true",
    resume: "paused = false",
    on_delete: "It enqueues no more jobs. Those that it has enqueued stay.",
};

impl Kind {
    /// From a path such as `/crons/edit`.
    pub fn of(path: &str) -> &'static Self {
        [&TYPES, &RULES, &CRONS]
            .into_iter()
            .find(|kind| path.starts_with(kind.path))
            .unwrap_or(&QUEUES)
    }

    pub fn key(&self) -> &'static str {
        self.fields[0].column
    }

    pub fn role(&self) -> &'static str {
        if self.is_for_operators { "operator" } else { "admin" }
    }

    pub fn may_change(&self, standing: &Standing) -> bool {
        if self.is_for_operators { standing.may_operate } else { standing.may_administer }
    }

    /// Those that this person can set. A row keeps its key.
    pub fn fields(&self, standing: &Standing, is_new: bool) -> Vec<Field> {
        let is_allowed =
            |field: &Field| standing.may_administer || !field.column.starts_with("keep_");
        self.fields.iter().copied().skip(usize::from(!is_new)).filter(is_allowed).collect()
    }
}
