//! SCRAM-SHA-256 (RFC 5802 and 7677), which pgwire carries out against a stored verifier.

use super::frontend;
use crate::queue::policy::{Policies, Verifier};
use crate::sql::refusal::{Refusal, Result, SqlState};
use pgwire::api::auth::sasl::scram::{
    ScramSecret, ScramServerAuth, ScramServerAuthWaitingForClientFinal,
};
use pgwire::error::PgWireError;
use pgwire::messages::startup::SASLInitialResponse;
use sha2::{Digest, Sha256};

const PLAIN: &str = "SCRAM-SHA-256";
/// The same, bound to the server's certificate by `tls-server-end-point`.
const BOUND: &str = "SCRAM-SHA-256-PLUS";

pub fn mechanisms(server: &ScramServerAuth) -> Vec<String> {
    if server.supports_channel_binding() {
        vec![BOUND.into(), PLAIN.into()]
    } else {
        vec![PLAIN.into()]
    }
}

/// An unknown user gets a steady salt and keys that no proof fits, so names cannot be probed.
pub fn verifier_for(name: &str, users: &Policies) -> Verifier {
    let secret = users.users().find_map(|user| user.verifier.as_ref()).map(|it| it.server_key);
    let hash = Sha256::new().chain_update(secret.unwrap_or_default()).chain_update(name).finalize();
    let salt = hash[..16].to_vec();
    let made_up = Verifier { iterations: 4096, salt, stored_key: [0; 32], server_key: [0; 32] };
    users.user(name).and_then(|user| user.verifier.clone()).unwrap_or(made_up)
}

/// An exchange that waits for the client's proof.
pub struct Exchange {
    /// The server's first message.
    pub challenge: String,
    waiting: ScramServerAuthWaitingForClientFinal,
}

impl Exchange {
    /// `body` is that of a SASLInitialResponse.
    pub fn begin(server: &ScramServerAuth, body: &[u8], verifier: &Verifier) -> Result<Self> {
        let SASLInitialResponse { auth_method, data, .. } = frontend::decode(body)?;
        let first = data.unwrap_or_default();
        // pgwire does not check that the header binds the channel just if the mechanism does.
        let expected = if first.starts_with(b"p=") { BOUND } else { PLAIN };
        if auth_method != expected || !mechanisms(server).contains(&auth_method) {
            return Err(Refusal::malformed(
                "client selected an invalid SASL authentication mechanism",
            ));
        }
        let secret = ScramSecret::Verifier {
            salt: verifier.salt.clone(),
            iterations: verifier.iterations as usize,
            stored_key: verifier.stored_key.into(),
            server_key: verifier.server_key.into(),
        };
        let (challenge, waiting) =
            server.on_client_first_message_with_secret(&first, secret).map_err(refusal)?;
        Ok(Self { challenge, waiting })
    }

    /// Gives the server's last message, or `None` if the proof is wrong.
    pub fn finish(self, body: &[u8]) -> Result<Option<String>> {
        match self.waiting.on_client_final_message(body) {
            Ok(signature) => Ok(Some(signature)),
            Err(PgWireError::InvalidPassword(_)) => Ok(None),
            Err(error) => Err(refusal(error)),
        }
    }
}

fn refusal(error: PgWireError) -> Refusal {
    match error {
        // pgwire tells these from the rest by their text alone.
        PgWireError::InvalidScramMessage(cause) if cause.starts_with("Channel binding") => {
            Refusal::new(
                SqlState::INVALID_AUTHORIZATION,
                "SCRAM channel binding check failed",
                "Something between the client and the server may be opening its TLS. Connect directly.",
            )
        }
        _ => Refusal::malformed("malformed SCRAM message"),
    }
}
