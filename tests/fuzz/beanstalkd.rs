//! beanstalkd's protocol: input reads the same however it arrives, and each body comes back exactly.

use crate::beanstalkd::body;
use crate::beanstalkd::wire::{Command, Decoder, Request};
use crate::queue::job::{Spec, Timestamp};
use bytes::BytesMut;

const MAX_JOB_BYTES: usize = 300;

fn requests(bytes: &[u8], chunk_bytes: usize) -> Vec<Request> {
    let (mut decoder, mut input) = (Decoder::new(MAX_JOB_BYTES), BytesMut::new());
    let mut requests = Vec::new();
    for chunk in bytes.chunks(chunk_bytes) {
        input.extend_from_slice(chunk);
        requests.extend(std::iter::from_fn(|| decoder.decode(&mut input)));
        assert!(input.len() < MAX_JOB_BYTES + 2);
    }
    requests
}

pub fn run(bytes: &[u8]) {
    let whole = requests(bytes, usize::MAX);
    assert_eq!(requests(bytes, 1 + bytes.len() % 5), whole);
    for request in whole {
        if let Command::Put(_, given) = request.command {
            let mut spec = Spec::new(Timestamp(0));
            body::store(&given, &mut spec);
            assert_eq!(body::of(&spec), &given[..]);
        }
    }
}

pub fn samples() -> Vec<Vec<u8>> {
    let samples: [&[u8]; 5] = [
        b"use a\r\nput 1 2 3 19\r\n{\"displayName\":\"a\"}\r\nput 0 0 0 2\r\n\xff\0\r\nput 0 0 0 301\r\n",
        b"watch a\r\nignore default\r\nreserve\r\nreserve-with-timeout -5\r\nreserve-job 7\r\n",
        b"delete 1\r\nrelease 1 2 3\r\nbury 1 4294967295\r\ntouch 1\r\nkick +9\r\nkick-job 1\r\n",
        b"peek 1\r\npeek-ready\r\npeek-delayed\r\npeek-buried\r\npause-tube a 1\r\nquit\r\n",
        b"stats\r\nstats-job 1\r\nstats-tube a\r\nlist-tubes\r\nlist-tube-used\r\nlist-tubes-watched\r\n",
    ];
    samples.map(Vec::from).into()
}
