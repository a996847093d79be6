//! The server's half of SCRAM-SHA-256 (RFC 5802 and 7677), with `tls-server-end-point` binding.

use super::frontend::Fields;
use crate::policy::{Policies, Verifier};
use crate::refusal::{Refusal, Result, SqlState};
use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

const PLAIN: &str = "SCRAM-SHA-256";
const BOUND: &str = "SCRAM-SHA-256-PLUS";

pub fn mechanisms(can_bind: bool) -> Vec<String> {
    can_bind.then_some(BOUND).into_iter().chain([PLAIN]).map(String::from).collect()
}

/// An unknown user gets a steady salt and keys that no proof fits, so names cannot be probed.
pub fn verifier_for(name: &str, users: &Policies) -> Verifier {
    let secret =
        users.users().find_map(|user| user.verifier.as_ref()).map(|first| first.server_key);
    let salt = hmac(&secret.unwrap_or_default(), name)[..16].to_vec();
    let made_up = Verifier { iterations: 4096, salt, stored_key: [0; 32], server_key: [0; 32] };
    users.user(name).and_then(|user| user.verifier.clone()).unwrap_or(made_up)
}

fn hmac(key: &[u8; 32], text: &str) -> [u8; 32] {
    // HMAC pads a short key with zeros to the hash's block.
    let mut block = [0; 64];
    block[..32].copy_from_slice(key);
    Hmac::<Sha256>::new(&block.into()).chain_update(text).finalize().into_bytes().into()
}

fn malformed() -> Refusal {
    Refusal::malformed("malformed SCRAM message")
}

fn unbound() -> Refusal {
    let hint =
        "Something between the client and the server may be opening its TLS. Connect directly.";
    Refusal::new(SqlState::INVALID_AUTHORIZATION, "SCRAM channel binding check failed", hint)
}

pub struct Exchange<'a> {
    verifier: &'a Verifier,
    /// The client's first message, without its header.
    hello: String,
    /// The server's first message.
    pub challenge: String,
    nonce: String,
    /// What the client must say of its header and its channel.
    channel: String,
}

impl<'a> Exchange<'a> {
    /// `body` is that of a SASLInitialResponse.
    pub fn begin(body: &[u8], verifier: &'a Verifier, binding: Option<&[u8]>) -> Result<Self> {
        let mut fields = Fields(body);
        let (mechanism, _length) = (fields.string()?, fields.int()?);
        let first = str::from_utf8(fields.0).map_err(|_| malformed())?;
        let (flag, hello) = first.split_once(",,").ok_or_else(malformed)?;
        let bound = match (mechanism, flag, binding) {
            (BOUND, "p=tls-server-end-point", Some(hash)) => hash,
            (PLAIN, "n", _) | (PLAIN, "y", None) => &[],
            // The client could bind, and believes that the server cannot.
            (PLAIN, "y", Some(_)) => return Err(unbound()),
            _ => {
                return Err(Refusal::malformed(
                    "client selected an invalid SASL authentication mechanism",
                ));
            }
        };
        let theirs =
            hello.strip_prefix("n=").and_then(|rest| rest.split(',').nth(1)?.strip_prefix("r="));
        let mut ours = [0; 18];
        getrandom::fill(&mut ours).map_err(Refusal::internal)?;
        let nonce = format!("{}{}", theirs.ok_or_else(malformed)?, BASE64.encode(ours));
        Ok(Self {
            verifier,
            hello: hello.into(),
            challenge: format!(
                "r={nonce},s={},i={}",
                BASE64.encode(&verifier.salt),
                verifier.iterations
            ),
            nonce,
            channel: BASE64.encode([flag.as_bytes(), b",,", bound].concat()),
        })
    }

    /// Gives the server's last message, or `None` if the proof is wrong.
    pub fn finish(self, body: &[u8]) -> Result<Option<String>> {
        let parts = str::from_utf8(body).ok().and_then(|last| last.rsplit_once(",p="));
        let (claims, proof) = parts.ok_or_else(malformed)?;
        let mut each = claims.split(',');
        if each.next().and_then(|claim| claim.strip_prefix("c=")) != Some(&self.channel) {
            return Err(unbound());
        }
        if each.next().and_then(|claim| claim.strip_prefix("r=")) != Some(&self.nonce) {
            return Err(malformed());
        }
        let proof: [u8; 32] = BASE64
            .decode(proof)
            .ok()
            .and_then(|bytes| bytes.try_into().ok())
            .ok_or_else(malformed)?;
        let signed = format!("{},{},{claims}", self.hello, self.challenge);
        let signature = hmac(&self.verifier.stored_key, &signed);
        let client_key: [u8; 32] = std::array::from_fn(|index| proof[index] ^ signature[index]);
        let is_right: bool = Sha256::digest(client_key)[..].ct_eq(&self.verifier.stored_key).into();
        Ok(is_right
            .then(|| format!("v={}", BASE64.encode(hmac(&self.verifier.server_key, &signed)))))
    }
}
