use super::*;
use crate::queue::job::*;
use crate::queue::policy::{
    Cron, Limits, Policy, QueueSettings, Roles, Schedule, StrandRule, User, Verifier,
};
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Its bytes, which must also read back to the same.
fn stored<R: Record>(record: &R) -> String {
    let bytes = encode(record);
    assert_eq!(encode(&decode::<R>(&bytes).unwrap()), bytes);
    hex(&bytes)
}

#[test]
fn the_bytes_of_a_job_do_not_change() {
    let spec =
        Spec { kind: "t".into(), payload: Blob::Inline("{}".into()), ..Spec::new(Timestamp(1)) };
    let expected = [
        "01820287",
        "6764656661756c74",
        "6174",
        "01",
        "8200627b7d",
        "1819",
        "83811a00e4e1c0fb4010000000000000811a01c9c380",
        "01",
    ];
    assert_eq!(stored(&Enqueued { run_at: Timestamp(2), spec: spec.into() }), expected.concat());

    let (mut progress, stamp) =
        (Progress::new(Timestamp(2)), Stamp { epoch: Epoch(3), counter: 4 });
    assert_eq!(stored(&progress), "0183000002");
    progress.deliver(Arc::new(Delivery {
        stamp,
        holder: Holder { boot: Epoch(5), client: ClientId(6) },
        worker: "w".into(),
        tenure: Tenure::Leased(Duration::from_secs(7)),
        pushed: true,
        taken_at: Timestamp(8),
        touched_at: Timestamp(9),
        is_outdated: false,
        has_new_work: false,
    }));
    (progress.checkpoint, progress.lapsed) = (Some(Blob::Apart), Some((stamp, Epoch(5))));
    let expected = [
        "018d00",
        "8201878203048205066177820281070809f5",
        "020801f60000f600",
        "8282030405",
        "0001",
    ];
    assert_eq!(stored(&progress), expected.concat());
}

#[test]
fn part_of_a_job_reads_as_the_whole_does() {
    for payload in [Blob::Inline("[1]".into()), Blob::Inline("".into()), Blob::Apart] {
        let spec = Spec { queue: "q".into(), kind: "t".into(), payload, ..Spec::new(Timestamp(1)) };
        let bytes = encode(&Enqueued { run_at: Timestamp(2), spec: spec.clone().into() });
        assert_eq!(*decode::<Enqueued>(&bytes).unwrap().spec, spec);

        let payload = spec.payload.text().map(|text| &**text);
        let heading = Heading { queue: "q", kind: "t", created_at: Timestamp(1), payload };
        assert_eq!(Heading::read(&bytes, true).unwrap(), heading);
        assert_eq!(Heading::read(&bytes, false).unwrap(), Heading { payload: None, ..heading });

        let short = decode_without_blobs::<Enqueued>(&bytes).unwrap().spec;
        assert_eq!(*short, Spec { payload: Blob::Apart, ..spec });
    }
}

#[test]
fn the_bytes_of_policies_do_not_change() {
    let limits = Limits {
        max_in_flight: Some(1),
        rate_limit: Some(2),
        rate_period: Interval::from_micros(3),
    };
    let verifier =
        Verifier { iterations: 4, salt: vec![5], stored_key: [6; 32], server_key: [7; 32] };
    let policies = [
        Policy::User(Arc::new(User {
            grants: Default::default(),
            name: "u".into(),
            created_at: Timestamp(1),
            verifier: Some(verifier),
            roles: Roles::ADMIN,
        })),
        Policy::Queue(Arc::new(QueueSettings {
            name: "q".into(),
            is_paused: true,
            paused_until: Some(Timestamp(4)),
            limits,
            is_fair: false,
            keep_completed: None,
            keep_dead: Some(Interval::from_micros(5)),
        })),
        Policy::StrandRule(Arc::new(StrandRule {
            is_ordered: false,
            halts_on_dead: false,
            pattern: "p".into(),
            matcher: String::from("m").try_into().unwrap(),
            limits,
            position: 4,
        })),
        Policy::Cron(Arc::new(Cron {
            meta: None,
            expires_after: None,
            name: "c".into(),
            schedule: Schedule { fields: "f".into(), time_zone: "z".into() },
            queue: "q".into(),
            kind: "t".into(),
            payload: "1".into(),
            priority: 1,
            strand: None,
            unique_key: Some("k".into()),
            timeout: None,
            max_attempts: 3,
            next_run_at: Some(Timestamp(4)),
            last_run_at: Some(Timestamp(5)),
        })),
    ];
    let expected = [
        format!(
            "018200846175010884048105{}{}{}{}",
            "9820",
            "06".repeat(32),
            "9820",
            "07".repeat(32)
        ),
        ["01820187", "6171", "8381030201", "f504f4f68105"].concat(),
        ["01820284", "6170616d", "8381030201", "04"].concat(),
        ["0182038b", "6163", "826166617a", "617161746131", "03040501f6616b"].concat(),
    ];
    assert_eq!(policies.map(|policy| stored(&policy)), expected);
}

/// One type as two releases have it.
#[derive(Debug, PartialEq)]
struct Older {
    name: String,
    shape: OlderShape,
}

#[derive(Debug, PartialEq)]
enum OlderShape {
    Point,
}

#[derive(Debug, PartialEq)]
struct Newer {
    colour: Option<u32>,
    shape: NewerShape,
    title: String,
}

#[derive(Debug, PartialEq)]
enum NewerShape {
    Circle,
    Point { weight: u32 },
}

records!(Older = 1, Newer = 1);
fields!(Older { name: String, shape: OlderShape });
variants!(OlderShape { 0 Point });
fields!(Newer { title: String, shape: NewerShape, colour: Option<u32> });
variants!(NewerShape { 0 Point { weight: u32 }, 1 Circle });

#[test]
fn an_addition_that_is_not_used_changes_no_byte() {
    let older = Older { name: "a".into(), shape: OlderShape::Point };
    let newer = Newer { colour: None, shape: NewerShape::Point { weight: 0 }, title: "a".into() };
    assert_eq!(decode::<Newer>(&encode(&older)).unwrap(), newer);
    assert_eq!(encode(&newer), encode(&older));
}

#[test]
fn an_addition_that_is_used_is_refused_by_an_older_reader() {
    for (colour, shape, what) in [
        (Some(0), NewerShape::Point { weight: 0 }, "a new field of Older"),
        (None, NewerShape::Point { weight: 1 }, "a new field of OlderShape"),
        (None, NewerShape::Circle, "variant 1 of OlderShape"),
    ] {
        let bytes = encode(&Newer { colour, shape, title: "a".into() });
        assert!(matches!(decode::<Older>(&bytes), Err(Error::TooNew(found)) if found == what));
    }
    assert!(matches!(decode::<Older>(&[2, 0x80]), Err(Error::TooNew(_))));
}

#[test]
fn a_record_that_is_cut_short_or_runs_on_is_malformed() {
    let whole = encode(&Older { name: "abc".into(), shape: OlderShape::Point });
    let cut = (0..whole.len()).map(|length| whole[..length].to_vec());
    for bytes in cut.chain([[&whole[..], &[0]].concat()]) {
        assert!(matches!(decode::<Older>(&bytes), Err(Error::Malformed(_))), "{bytes:?}");
    }
}

#[test]
fn values_are_written_and_read_as_minicbor_does() {
    /// The same bytes, as a type that they may not fit.
    fn read_as<T: Stored + PartialEq + Debug + for<'a> minicbor::Decode<'a, ()>>(bytes: &[u8]) {
        assert_eq!(T::read(&mut Decoder::new(bytes)).ok(), minicbor::decode(bytes).ok());
    }
    fn check<T: Stored + minicbor::Encode<()> + PartialEq + Debug>(value: T) {
        let mut bytes = Vec::new();
        value.write(&mut bytes);
        assert_eq!(bytes, minicbor::to_vec(&value).unwrap());
        assert_eq!(T::read(&mut Decoder::new(&bytes)).unwrap(), value);
        for bytes in [&bytes[..], &bytes[..bytes.len() - 1]] {
            read_as::<u8>(bytes);
            read_as::<u32>(bytes);
            read_as::<u64>(bytes);
            read_as::<i32>(bytes);
            read_as::<i64>(bytes);
            read_as::<f64>(bytes);
            read_as::<String>(bytes);
            read_as::<Vec<Option<bool>>>(bytes);
        }
    }
    let edges = (0..64).map(|bit| 1_u64 << bit).chain([24, u64::MAX]);
    for number in edges.flat_map(|edge| [edge - 1, edge, edge.wrapping_add(1)]) {
        check(number);
        check(number.cast_signed());
        check(!number.cast_signed());
        check((number as i32).wrapping_neg());
        check(number as f64);
        check("é".repeat(number.min(70_000) as usize));
        check([Some(true), Some(false), None].repeat(number.min(100) as usize));
    }
}
