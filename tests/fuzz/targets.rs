//! The parsers that the project has written, each as a function that must not panic on any bytes.

use super::beanstalkd;
use crate::postgres::wire::frontend::Fields;
use crate::postgres::wire::inbox::{Frame, Inbox};
use crate::postgres::wire::{parameters, scram};
use crate::queue::Heading;
use crate::queue::decoders::{self as format, Call, StoredJob, Tally, decode_ids};
use crate::queue::job::{JobError, JobId, Receipt, Timestamp};
use crate::queue::offline::{Entry, Fault, Packer, unpack_backup};
use crate::queue::policy::{Policy, Schedule, Verifier};
use crate::sql::copy::Decoder;
use crate::sql::parse;
use crate::sql::statement::{Parameter, Statement};
use crate::sql::value::text::{self, Shown};
use crate::sql::value::{Base, Style, Type, Zone, read_binary};
use bytes::BytesMut;
use pgwire::api::auth::sasl::scram::ScramServerAuth;

const NOW: Timestamp = Timestamp(1_800_000_000_000_000);

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    /// Valid inputs, for mutations to start from.
    pub samples: fn() -> Vec<Vec<u8>>,
}

pub const TARGETS: [Target; 7] = [
    Target { name: "messages", run: messages, samples: message_samples },
    Target { name: "dialect", run: statements, samples: statement_samples },
    Target { name: "copy", run: copy, samples: copy_samples },
    Target { name: "values", run: values, samples: value_samples },
    Target { name: "records", run: records, samples: record_samples },
    Target { name: "backups", run: backups, samples: backup_samples },
    Target { name: "beanstalkd", run: beanstalkd::run, samples: beanstalkd::samples },
];

const SAMPLE_BACKUP: &[u8] = include_bytes!("../durability/format-1/backup");

fn messages(bytes: &[u8]) {
    if (8..10_000).contains(&bytes.len()) {
        let packet = [&(bytes.len() as u32).to_be_bytes(), &bytes[4..]].concat();
        let _ = parameters::read(packet[..].into(), &mut BytesMut::new());
    }
    let verifier =
        Verifier { iterations: 1, salt: vec![1], stored_key: [2; 32], server_key: [3; 32] };
    let (first, last) =
        bytes.split_at(bytes.iter().position(|&byte| byte == b'|').unwrap_or(bytes.len()));
    if let Ok(exchange) = scram::Exchange::begin(&ScramServerAuth::new(), first, &verifier) {
        let _ = exchange.finish(last.get(1..).unwrap_or_default());
    }
    let (mut inbox, mut expected) =
        (Inbox::new(crate::queue::Buffers::new(usize::MAX).share()), Vec::new());
    for chunk in bytes.chunks(7) {
        inbox.space().into_iter().for_each(|space| space.extend_from_slice(chunk));
        inbox.discard();
        while let Ok(Some(Frame { tag, body: Ok(body) })) = inbox.next_frame() {
            let mut fields = Fields(&body);
            let _ = (fields.string(), fields.string());
            if tag == b'P' {
                let parameter = |ty| Parameter { ty, is_lossy: false };
                expected = fields.types().unwrap_or_default().into_iter().map(parameter).collect();
            } else {
                let _ = (
                    fields.parameters(&expected, &Style::DEFAULT, NOW),
                    fields.formats(),
                    fields.end(),
                );
            }
        }
    }
}

fn message_samples() -> Vec<Vec<u8>> {
    let framed =
        |tag: u8, body: &[u8]| [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat();
    vec![
        b"\0\0\0\0\0\x03\0\0user\0u\0options\0-c TimeZone=CET --statement-timeout=5s\0DateStyle\0ISO\0\0".into(),
        b"SCRAM-SHA-256\0\0\0\0\x0cn,,n=,r=abcd|c=biws,r=abcd,p=AAAA".into(),
        [framed(b'P', b"\0\0\0\x02\0\0\0\x17\0\0\x03\xf1"), framed(b'B', b"\0\0\0\x02\0\x01\0\0\0\x02\0\0\0\x04\0\0\0\x07\0\0\0\x03{a}\0\0")].concat(),
    ]
}

fn statements(bytes: &[u8]) {
    let _ = text::decode(bytes)
        .map(|sql| (parse::plan(sql, &[]), parse::PlanCache::default().plan_lifted(sql)));
}

fn statement_samples() -> Vec<Vec<u8>> {
    let own = "SELECT id FROM jobs WHERE queue = $1 LIMIT 2 FOR TAKE WAIT '1s' HOLD; LISTEN \"jobs:a\"; NOTIFY ack, E'\\x41' $a$b$a$
        COPY jobs (type) FROM STDIN (FORMAT csv, FORCE_NULL (type)); SET LOCAL TIME ZONE 'CET'; BEGIN READ ONLY; /* c */
        PREPARE p (int) AS SELECT $1; EXPLAIN (FORMAT JSON) EXECUTE p (1); DECLARE c CURSOR FOR TABLE jobs; FETCH 2 c";
    let scripts = [
        own,
        include_str!("../durability/format-1/script.sql"),
        include_str!("../server/differential/relational.sql"),
        include_str!("../server/differential/time.sql"),
        include_str!("../server/differential/edits.sql"),
    ];
    scripts.iter().flat_map(|script| script.lines()).map(Vec::from).collect()
}

/// The first line holds the options, and the rest is the data. How it is cut must not matter.
fn copy(bytes: &[u8]) {
    let mut parts = bytes.splitn(2, |&byte| byte == b'\n');
    let (options, data) = (
        String::from_utf8_lossy(parts.next().unwrap_or_default()),
        parts.next().unwrap_or_default(),
    );
    let Ok((script, _)) = parse::plan(&format!("COPY jobs {options}"), &[]) else { return };
    let [Ok(plan)] = &script[..] else { return };
    let Statement::CopyIn { columns, options } = &plan.statement else { return };
    let decode = |chunk_bytes| {
        let (mut decoder, mut jobs) =
            (Decoder::new(options, columns.clone(), Style::DEFAULT, NOW), Vec::new());
        data.chunks(chunk_bytes)
            .try_for_each(|chunk| decoder.feed(chunk, &mut jobs))
            .and_then(|()| decoder.finish(&mut jobs))
            .ok()?;
        Some(jobs.into_iter().map(|(line, job)| (line, job.spec, job.run_at)).collect::<Vec<_>>())
    };
    assert_eq!(decode(usize::MAX), decode(1));
}

fn copy_samples() -> Vec<Vec<u8>> {
    vec![
        b"(type, priority, payload) FROM STDIN\na\\tb\t1\t{}\nc\\x41\\101\t\\N\t[1]\r\n\\.\n"
            .into(),
        b"FROM STDIN CSV HEADER\n\xef\xbb\xbfType,Run At,\r\n\"a\"\"\nb\",2027-01-02,\r\n\r\n"
            .into(),
        b"(type) FROM STDIN BINARY\nPGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0\0\x01\0\0\0\x01t\xff\xff"
            .into(),
    ]
}

fn types() -> impl Iterator<Item = Type> + Clone {
    Base::ALL.iter().flat_map(|&base| [false, true].map(|is_array| Type { base, is_array }))
}

/// The first byte picks a type. Whatever is read must be written so that it reads back the same.
fn values(bytes: &[u8]) {
    let Some((&pick, bytes)) = bytes.split_first() else { return };
    let (Some(ty), style) = (types().nth(pick.into()), &Style::DEFAULT) else {
        let text = String::from_utf8_lossy(bytes);
        let _ = (
            Receipt::parse(&text),
            Zone::named(&text),
            crate::sql::expr::functions::for_whole_texts(&text),
        );
        return drop(Schedule { fields: text.into(), time_zone: "UTC".into() }.next_after(NOW));
    };
    for value in [
        read_binary(bytes, ty),
        text::decode(bytes).and_then(|text| text::parse(text, ty, style, NOW)),
    ]
    .into_iter()
    .flatten()
    {
        let (shown, mut field) = (Shown { value: &value, ty, style }.to_string(), BytesMut::new());
        value.write_field(ty, None, &mut field);
        let _ = (value.key(ty), text::parse(&shown, ty, style, NOW));
        if let Ok(again) = read_binary(&field[4..], ty) {
            assert_eq!(Shown { value: &again, ty, style }.to_string(), shown, "{ty}");
        }
    }
}

fn value_samples() -> Vec<Vec<u8>> {
    let texts = [
        "-1.5e3",
        "{\"a\": [1e2, \"\\u00e9\"]}",
        "2027-01-02 03:04:05.6+07",
        "Jan 5 2027",
        "1 mon -2 days 03:04:05",
        "P1DT2H",
        "{1,NULL}",
        "*/5 1-3 L * MON",
        "(a|b)+\\d{2}",
    ];
    (0..=types().count() as u8)
        .flat_map(|pick| texts.map(|text| [&[pick], text.as_bytes()].concat()))
        .collect()
}

fn records(bytes: &[u8]) {
    let (spec, progress) = bytes.split_at(bytes.len() / 2);
    for (enqueued, progress) in [(bytes, None), (spec, Some(progress.into()))] {
        let stored = StoredJob { id: JobId(1), enqueued: enqueued.into(), progress };
        let (short, heading) = (stored.decode_without_blobs(), stored.heading(true));
        let mut alike = format::AlikeDecoder::default();
        let among = [(); 2].map(|()| stored.decode_among(&mut alike));
        if let Ok(job) = stored.decode() {
            assert!(among.into_iter().all(|it| it.unwrap().spec.queue == job.spec.queue));
            assert_eq!(short.unwrap().progress.revision, job.progress.revision);
            let (queue, kind) = (job.spec.queue.as_str(), &*job.spec.kind);
            let payload = job.spec.payload.text().map(|text| &**text);
            let expected = Heading { queue, kind, created_at: job.spec.created_at, payload };
            assert_eq!(heading.unwrap(), expected);
        }
    }
    let _ = (decode_ids(bytes), format::decode::<Tally>(bytes), format::decode::<Policy>(bytes));
    let _ = (format::decode::<JobError>(bytes), format::decode::<Call>(bytes));
    let _ = format::decode::<format::Increment>(bytes);
    // A checksum keeps mutations out of a whole backup, so its entries are tried here.
    if let Ok(entry) = format::decode::<Entry>(bytes) {
        let again = format::decode::<Entry>(&format::encode(&entry)).unwrap();
        assert_eq!(format::encode(&again), format::encode(&entry));
    }
}

fn unpacked(backup: &[u8]) -> Result<Vec<Entry>, Fault> {
    unpack_backup(backup)?.collect()
}

fn packed(entries: &[Entry]) -> Vec<u8> {
    let mut packer = Packer::default();
    entries.iter().chain([&Entry::End]).flat_map(|entry| packer.pack(entry)).collect()
}

fn record_samples() -> Vec<Vec<u8>> {
    unpacked(SAMPLE_BACKUP).unwrap().iter().map(format::encode).collect()
}

/// Whatever is accepted must be exactly what those entries pack to, unless it is of format 1.
fn backups(bytes: &[u8]) {
    if let Ok(entries) = unpacked(bytes) {
        assert!(bytes == SAMPLE_BACKUP || bytes == packed(&entries));
    }
}

fn backup_samples() -> Vec<Vec<u8>> {
    vec![SAMPLE_BACKUP.into(), packed(&unpacked(SAMPLE_BACKUP).unwrap())]
}
