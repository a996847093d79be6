//! Who is logged in, and who has failed to. All of it is in memory, and ends with the process.

use crate::tools::remote::Credentials;
use base64::prelude::*;
use lru::LruCache;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

const MAX_LOGINS: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();
const MAX_TALLIES: NonZeroUsize = NonZeroUsize::new(100_000).unwrap();
pub const FAILURE_WINDOW: Duration = Duration::from_secs(15 * 60);

/// The password has to be kept, as each request logs in to the server afresh.
#[derive(Clone)]
pub struct Login {
    pub credentials: Credentials,
    /// For a URL that names none.
    pub database: Option<String>,
}

/// Whose failures are counted together.
#[derive(Clone, Hash, PartialEq, Eq)]
struct Guesser {
    address: Option<IpAddr>,
    user: Option<String>,
}

pub struct Logins {
    pub lifetime: Duration,
    /// By the digest of the token, so that the time of a lookup tells nothing of it.
    open: Mutex<LruCache<[u8; 32], (Login, Instant)>>,
    /// With the start of the window.
    failures: Mutex<LruCache<Guesser, (u32, Instant)>>,
}

/// Each with the failures that it is allowed. The last is high, as it lets strangers lock a user out.
fn guessers(address: IpAddr, user: &str) -> [(Guesser, u32); 3] {
    let (address, user) = (Some(address), Some(user.to_owned()));
    [
        (Guesser { address, user: user.clone() }, 5),
        (Guesser { address, user: None }, 30),
        (Guesser { address: None, user }, 100),
    ]
}

fn digest(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}

impl Logins {
    pub fn new(lifetime: Duration) -> Self {
        let (open, failures) = (LruCache::new(MAX_LOGINS), LruCache::new(MAX_TALLIES));
        Self { lifetime, open: open.into(), failures: failures.into() }
    }

    /// Gives the token that stands for the login.
    pub fn open(&self, login: Login, now: Instant) -> Result<String, getrandom::Error> {
        let mut secret = [0; 32];
        getrandom::fill(&mut secret)?;
        let token = BASE64_URL_SAFE_NO_PAD.encode(secret);
        self.open.lock().put(digest(&token), (login, now));
        Ok(token)
    }

    pub fn find(&self, token: &str, now: Instant) -> Option<Login> {
        let mut open = self.open.lock();
        let has_ended = |began| now.saturating_duration_since(began) >= self.lifetime;
        while open.peek_lru().is_some_and(|(_, &(_, began))| has_ended(began)) {
            open.pop_lru();
        }
        // A peek leaves them in the order in which they began.
        let found = open.peek(&digest(token)).filter(|&&(_, began)| !has_ended(began));
        found.map(|(login, _)| login.clone())
    }

    pub fn close(&self, token: &str) {
        self.open.lock().pop(&digest(token));
    }

    /// Whether a password may be tried. It counts as a failure at once, or many could be tried together.
    pub fn may_try(&self, address: IpAddr, user: &str, now: Instant) -> bool {
        let (mut failures, guessers) = (self.failures.lock(), guessers(address, user));
        let tallies = guessers.each_ref().map(|(guesser, _)| {
            let tally = failures.get(guesser).copied();
            tally.filter(|&(_, began)| now < began + FAILURE_WINDOW).unwrap_or((0, now))
        });
        if tallies.iter().zip(&guessers).any(|((count, _), (_, most))| count >= most) {
            return false;
        }
        for ((count, began), (guesser, _)) in tallies.into_iter().zip(guessers) {
            failures.put(guesser, (count + 1, began));
        }
        true
    }

    /// Takes back the failure that `may_try` counted.
    pub fn forgive(&self, address: IpAddr, user: &str) {
        let mut failures = self.failures.lock();
        for (guesser, _) in guessers(address, user) {
            if let Some((count, _)) = failures.get_mut(&guesser) {
                *count = count.saturating_sub(1);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_ends_with_its_lifetime_however_much_it_is_used() {
        let (logins, start) = (Logins::new(Duration::from_secs(60)), Instant::now());
        let credentials = Credentials { user: "ada".into(), password: "pw".into() };
        let token = logins.open(Login { credentials, database: None }, start).unwrap();
        assert!(logins.find("another", start).is_none());
        assert!(logins.find(&token, start + Duration::from_secs(59)).is_some());
        assert!(logins.find(&token, start + Duration::from_secs(60)).is_none());
        assert!(logins.open.lock().is_empty());
    }

    #[test]
    fn failures_are_limited_by_address_by_user_and_by_both() {
        let (logins, now) = (Logins::new(Duration::MAX), Instant::now());
        let address = |last| IpAddr::from([192, 0, 2, last]);
        let allowed = |tries: &dyn Fn(u8) -> bool| (0..200).filter(|&each| tries(each)).count();
        assert_eq!(allowed(&|_| logins.may_try(address(250), "ada", now)), 5);
        assert_eq!(allowed(&|each| logins.may_try(address(251), &each.to_string(), now)), 30);
        assert_eq!(allowed(&|each| logins.may_try(address(each), "bo", now)), 100);
        assert!(logins.may_try(address(252), "ada", now));
        assert!(logins.may_try(address(250), "ada", now + FAILURE_WINDOW));
    }
}
