//! CREATE, ALTER and DROP USER, GRANT and REVOKE.

use super::policy::Revision;
use crate::dialect::{AccountChange, AccountVerb};
use crate::policy::{Kind, Policies, Policy, Role, Roles, User, Verifier};
use crate::refusal::{Refusal, Result, SqlState, quoted};
use crate::session::{Outcome, Session, offload_if};
use std::sync::Arc;

const MAX_PASSWORD_BYTES: usize = 1024;

impl Session {
    pub(super) async fn change_accounts(&mut self, change: &AccountChange) -> Result<Outcome> {
        self.refresh_login();
        let login = self.login.clone();
        let names: Vec<_> =
            change.users.iter().map(|name| name.as_ref().unwrap_or(&login.user)).collect();
        let is_own_password = change.verb == AccountVerb::Alter
            && change.roles.is_empty()
            && matches!(change.password, Some(Some(_)))
            && names == [&login.user];
        if is_own_password && login.identity.roles_in(&login.users).is_some() {
            self.check_read_write(change.tag)?;
        } else {
            self.check_writable(change.tag, Role::Admin)?;
        }
        let verifier = match change.password.clone() {
            Some(Some(password)) => {
                Some(Some(offload_if(true, move || verifier(&password.0)).await?))
            }
            other => other.map(|_| None),
        };
        self.indexed().await?;
        let (users, now) =
            (self.transaction.draft.shadow().over(&login.users), self.transaction_time());
        let (mut revision, mut warning) = (Revision::new(Kind::User, users), None);
        for name in names {
            let is_first = !revision.after.has_users();
            let mut user = match (change.verb, revision.after.user(name)) {
                (AccountVerb::Create, None) if User::is_fit_name(name) => User {
                    name: name.as_str().into(),
                    created_at: now,
                    verifier: None,
                    roles: Roles::default(),
                },
                (AccountVerb::Create, found) => return Err(unfit_name(name, found.is_some())),
                (_, None) if Role::from_name(name).is_some() => {
                    return Err(Refusal::unsupported(
                        format!("changing the role {name}"),
                        "The four roles are fixed. Name a user.",
                    ));
                }
                (AccountVerb::DropIfExists, None) => continue,
                (_, None) => {
                    let message = format!("role {} does not exist", quoted(name));
                    return Err(Refusal::new(
                        SqlState::UNDEFINED_OBJECT,
                        message,
                        "\\du lists the users, and CREATE USER adds one.",
                    ));
                }
                (AccountVerb::Alter, Some(user)) => User::clone(user),
                _ if login.account.is_some() && *name == login.user => {
                    return Err(Refusal::new(
                        SqlState::OBJECT_IN_USE,
                        "current user cannot be dropped",
                        "Log in as another admin.",
                    ));
                }
                _ => {
                    revision.set(Kind::User.key(name.as_str()), None)?;
                    continue;
                }
            };
            user.roles = change
                .roles
                .iter()
                .fold(user.roles, |roles, &(role, is_given)| roles.with(role, is_given));
            user.verifier = verifier.clone().unwrap_or(user.verifier);
            if is_first {
                warning = first_user_warning(&user);
                user.roles = user.roles.with(Role::Admin, true);
            }
            revision.set(Kind::User.key(name.as_str()), Some(Policy::User(Arc::new(user))))?;
        }
        if !revision.touched.is_empty() {
            self.keep_an_admin(&revision)?;
        }
        self.revise(&revision)?;
        Ok(Outcome { warning, ..Outcome::plain(change.tag) })
    }

    /// Without any user the server would trust everyone, so two admins must not drop each other.
    fn keep_an_admin(&mut self, revision: &Revision) -> Result<()> {
        let admin = best_admin(&revision.after).filter(|admin| {
            admin.verifier.is_some()
                || best_admin(&revision.before).is_none_or(|old| old.verifier.is_none())
        });
        let key = Kind::User.key(admin.map(|admin| admin.name.clone()).ok_or_else(|| {
            Refusal::new(
                SqlState::WRONG_STATE,
                "the last admin who can log in cannot be dropped, demoted or locked out",
                "GRANT admin to another user with a password first.",
            )
        })?);
        if !revision.touched.contains(&key) {
            self.transaction.draft.depend_on(&key, revision.after.get(&key));
        }
        Ok(())
    }
}

/// One who can log in, if any can.
fn best_admin(users: &Policies) -> Option<&Arc<User>> {
    users
        .users()
        .filter(|user| user.roles.is_granted(Role::Admin))
        .max_by_key(|user| user.verifier.is_some())
}

fn first_user_warning(asked: &User) -> Option<Refusal> {
    let (message, hint) = if asked.verifier.is_none() {
        (
            "every login now needs a password, and the only user has none",
            "Set one before this session ends, or later with `jobwire user`.",
        )
    } else if asked.roles != Roles::default() && !asked.roles.is_granted(Role::Admin) {
        (
            "the first user is also an admin",
            "Create another admin, and then REVOKE admin from this user.",
        )
    } else {
        return None;
    };
    Some(Refusal::new(SqlState::WARNING, message, hint))
}

fn unfit_name(name: &str, is_taken: bool) -> Refusal {
    if is_taken || Role::from_name(name).is_some() {
        let hint = "Choose another name. admin, producer, reader and worker are the roles.";
        return Refusal::new(
            SqlState::DUPLICATE_OBJECT,
            format!("role {} already exists", quoted(name)),
            hint,
        );
    }
    let hint =
        "Give 1 to 63 bytes, other than public, none, current_user or a name that starts with pg_.";
    Refusal::new(
        SqlState::RESERVED_NAME,
        format!("role name {} is not allowed", quoted(name)),
        hint,
    )
}

fn verifier(password: &str) -> Result<Verifier> {
    let refuse = |message, hint| Refusal::new(SqlState::INVALID_PARAMETER, message, hint);
    let is_md5 = password
        .strip_prefix("md5")
        .is_some_and(|hash| hash.len() == 32 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()));
    match password.len() {
        0 => {
            Err(refuse("a password cannot be empty", "PASSWORD NULL keeps a user from logging in."))
        }
        bytes if bytes > MAX_PASSWORD_BYTES => {
            Err(Refusal::too_large("the password", bytes, MAX_PASSWORD_BYTES))
        }
        _ if is_md5 => Err(Refusal::unsupported(
            "an MD5 password",
            "Give the password itself, or use psql's \\password.",
        )),
        _ => Verifier::of(password).ok_or_else(|| {
            refuse("the SCRAM-SHA-256 verifier is malformed", "Use psql's \\password.")
        }),
    }
}
