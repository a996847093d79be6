//! The commands, and how one line is read as one.
//!
//! A command is known by how its line starts, so `quitting` is `quit`, and `statistics` is unknown but
//! `statsx` is a malformed `stats`.

use super::reply::{BAD_FORMAT, UNKNOWN_COMMAND, Word};
use crate::queue::job::{JobId, QueueName};
use bytes::Bytes;
use std::num::IntErrorKind;
use std::time::Duration;

const MAX_TUBE_NAME_BYTES: usize = 200;

/// A command, with the statistic that it adds to. Even some malformed ones have one.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub command: Command,
    pub counter: Option<Counter>,
}

/// What a client has asked for.
#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    /// The line of a `put`, which has no reply until its body has come.
    BeginPut {
        is_accepted: bool,
    },
    Put(Put, Bytes),
    Use(QueueName),
    /// `None` waits for ever.
    Reserve(Option<Duration>),
    ReserveJob(JobId),
    Delete(JobId),
    Release {
        id: JobId,
        priority: u32,
        delay_seconds: u32,
    },
    Bury {
        id: JobId,
        priority: u32,
    },
    Touch(JobId),
    Watch(QueueName),
    Ignore(QueueName),
    Peek(JobId),
    PeekFirst(State),
    Kick(u32),
    KickJob(JobId),
    StatsJob(JobId),
    StatsTube(QueueName),
    Stats,
    ListTubes,
    ListTubeUsed,
    ListTubesWatched,
    PauseTube {
        tube: QueueName,
        seconds: u32,
    },
    Quit,
    /// What could not be read, with the reply to it.
    Refused(Word),
}

/// The numbers of a `put`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Put {
    pub priority: u32,
    pub delay_seconds: u32,
    /// How long a reservation lasts: its *time to run*.
    pub ttr_seconds: u32,
}

/// A job's status, in the protocol's terms.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Ready,
    Delayed,
    Reserved,
    Buried,
}

/// A `cmd-` statistic, as its place in [`Counter::NAMES`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Counter(pub usize);

impl Counter {
    /// In the order that `stats` gives them.
    pub const NAMES: [&str; 22] = [
        "put",
        "peek",
        "peek-ready",
        "peek-delayed",
        "peek-buried",
        "reserve",
        "reserve-with-timeout",
        "delete",
        "release",
        "use",
        "watch",
        "ignore",
        "bury",
        "kick",
        "touch",
        "stats",
        "stats-job",
        "stats-tube",
        "list-tubes",
        "list-tube-used",
        "list-tubes-watched",
        "pause-tube",
    ];
    pub const PUT: Self = Self(0);

    fn of(verb: &str) -> Option<Self> {
        Self::NAMES.iter().position(|&name| name == verb.trim_ascii_end()).map(Self)
    }
}

/// What a line is.
pub(super) enum Line {
    Whole(Request),
    /// `is_clean` if nothing follows the numbers.
    Put {
        put: Put,
        body_bytes: u32,
        is_clean: bool,
    },
}

type Reader = fn(&mut Arguments) -> Option<Command>;

/// Each comes before any that it starts with.
const VERBS: [(&str, Reader); 24] = [
    ("reserve-with-timeout ", |rest| {
        // It is read as C's `strtol` does, and cut to an `int`. No digits are 0.
        let seconds = match rest.lenient().unwrap_or(Ok(0)).map(i64::try_from) {
            Ok(Ok(seconds)) => seconds as i32,
            _ => return None,
        };
        Some(Command::Reserve(u64::try_from(seconds).ok().map(Duration::from_secs)))
    }),
    ("delete ", |rest| rest.id().map(Command::Delete)),
    ("reserve-job ", |rest| rest.id().map(Command::ReserveJob)),
    ("reserve", |_| Some(Command::Reserve(None))),
    ("release ", |rest| {
        let (id, priority, delay_seconds) = (rest.id()?, rest.number()?, rest.number()?);
        Some(Command::Release { id, priority, delay_seconds })
    }),
    ("bury ", |rest| Some(Command::Bury { id: rest.id()?, priority: rest.number()? })),
    ("touch ", |rest| rest.id().map(Command::Touch)),
    ("use ", |rest| rest.tube().map(Command::Use)),
    ("watch ", |rest| rest.tube().map(Command::Watch)),
    ("ignore ", |rest| rest.tube().map(Command::Ignore)),
    ("peek ", |rest| rest.id().map(Command::Peek)),
    ("peek-ready", |_| Some(Command::PeekFirst(State::Ready))),
    ("peek-delayed", |_| Some(Command::PeekFirst(State::Delayed))),
    ("peek-buried", |_| Some(Command::PeekFirst(State::Buried))),
    ("kick ", |rest| {
        // As C's `strtoul`, so -1 is the most.
        let bound = rest.lenient()?.ok().filter(|it| it.unsigned_abs() <= u64::MAX.into())?;
        Some(Command::Kick(bound as u32))
    }),
    ("kick-job ", |rest| rest.id().map(Command::KickJob)),
    ("stats-job ", |rest| rest.id().map(Command::StatsJob)),
    ("stats-tube ", |rest| rest.tube().map(Command::StatsTube)),
    ("stats", |_| Some(Command::Stats)),
    ("list-tubes-watched", |_| Some(Command::ListTubesWatched)),
    ("list-tube-used", |_| Some(Command::ListTubeUsed)),
    ("list-tubes", |_| Some(Command::ListTubes)),
    ("pause-tube", |rest| {
        rest.skip(|byte| byte == b' ');
        let name = Some(rest.skip(is_name_byte)).filter(|name| !name.is_empty())?;
        let seconds = rest.number()?;
        let pause = |tube| Command::PauseTube { tube, seconds };
        Some(Arguments(name).tube().map_or(Command::Refused(BAD_FORMAT), pause))
    }),
    ("quit", |rest| {
        rest.skip(|_| true);
        Some(Command::Quit)
    }),
];

impl Request {
    pub(super) fn refused(word: Word) -> Self {
        Self { command: Command::Refused(word), counter: None }
    }
}

/// `line` lacks its CRLF.
pub(super) fn parse(line: &[u8]) -> Line {
    let malformed = || Line::Whole(Request::refused(BAD_FORMAT));
    if line.contains(&0) {
        return malformed();
    }
    if let Some(rest) = line.strip_prefix(b"put ") {
        return Arguments(rest).put().unwrap_or_else(malformed);
    }
    let Some((verb, read)) = VERBS.iter().find(|(verb, _)| line.starts_with(verb.as_bytes()))
    else {
        return Line::Whole(Request::refused(UNKNOWN_COMMAND));
    };
    let mut rest = Arguments(&line[verb.len()..]);
    match read(&mut rest).filter(|_| rest.0.is_empty()) {
        Some(command) => Line::Whole(Request { command, counter: Counter::of(verb) }),
        None => malformed(),
    }
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-+/;.$_()".contains(&byte)
}

/// Whether a queue of this name is a tube. No other can be named in a command, or in a reply.
pub fn is_tube_name(name: &str) -> bool {
    (1..=MAX_TUBE_NAME_BYTES).contains(&name.len())
        && !name.starts_with('-')
        && name.bytes().all(is_name_byte)
}

/// What is unread of a line.
struct Arguments<'a>(&'a [u8]);

impl<'a> Arguments<'a> {
    /// Gives what it has passed over.
    fn skip(&mut self, is_skipped: impl Fn(u8) -> bool) -> &'a [u8] {
        let skipped;
        (skipped, self.0) =
            self.0.split_at(self.0.iter().take_while(|&&it| is_skipped(it)).count());
        skipped
    }

    fn number<T: std::str::FromStr>(&mut self) -> Option<T> {
        self.skip(|byte| byte == b' ');
        str::from_utf8(self.skip(|byte| byte.is_ascii_digit())).ok()?.parse().ok()
    }

    fn id(&mut self) -> Option<JobId> {
        // No job has the limit itself.
        self.number().map(|id: u64| JobId(id.min(JobId::LIMIT)))
    }

    /// A number that may have a sign, and anything after it. `None` if it has no digits.
    fn lenient(&mut self) -> Option<Result<i128, IntErrorKind>> {
        self.skip(|byte| byte.is_ascii_whitespace() || byte == 0x0b);
        let text = self.skip(|_| true);
        let sign = usize::from(matches!(text.first(), Some(b'+' | b'-')));
        let digits = text[sign..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        let number = str::from_utf8(&text[..sign + digits]).ok().filter(|_| digits > 0)?;
        Some(number.parse::<i128>().map_err(|cause| *cause.kind()))
    }

    fn tube(&mut self) -> Option<QueueName> {
        str::from_utf8(self.skip(|_| true)).ok().filter(|name| is_tube_name(name)).map(Into::into)
    }

    fn put(&mut self) -> Option<Line> {
        let (priority, delay_seconds) = (self.number()?, self.number()?);
        let put = Put { priority, delay_seconds, ttr_seconds: self.number::<u32>()?.max(1) };
        Some(Line::Put { put, body_bytes: self.number()?, is_clean: self.0.is_empty() })
    }
}
