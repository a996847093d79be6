//! What is kept of a password: enough to check a SCRAM-SHA-256 proof, and not to make one.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

const PREFIX: &str = "SCRAM-SHA-256$";

/// The salted keys of RFC 5802.
#[derive(Clone, PartialEq)]
pub struct Verifier {
    pub iterations: u32,
    pub salt: Vec<u8>,
    pub stored_key: [u8; 32],
    pub server_key: [u8; 32],
}

/// Shows nothing, as a weak password could be worked out from it.
impl std::fmt::Debug for Verifier {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Verifier")
    }
}

impl Verifier {
    /// Hashes a password, which takes milliseconds. psql's `\password` sends a verifier instead,
    /// and one that is malformed gives `None`.
    pub fn of(password: &str) -> Option<Self> {
        if password.starts_with(PREFIX) {
            Self::parse(password)
        } else {
            Self::parse(&postgres_protocol::password::scram_sha_256(password.as_bytes()))
        }
    }

    /// `SCRAM-SHA-256$iterations:salt$stored key:server key`
    fn parse(text: &str) -> Option<Self> {
        let (hashing, keys) = text.strip_prefix(PREFIX)?.split_once('$')?;
        let (iterations, salt) = hashing.split_once(':')?;
        let (stored, server) = keys.split_once(':')?;
        let decode = |text| {
            BASE64_STANDARD.decode(text).ok().filter(|bytes| (1..=256).contains(&bytes.len()))
        };
        Some(Self {
            iterations: iterations.parse().ok().filter(|&count| count > 0)?,
            salt: decode(salt)?,
            stored_key: decode(stored)?.try_into().ok()?,
            server_key: decode(server)?.try_into().ok()?,
        })
    }
}
