//! CREATE, ALTER and DROP USER, GRANT and REVOKE.

use super::Run;
use crate::postgres::session::{Response, offload_if};
use crate::queue::job::DatabaseId;
use crate::queue::policy::{Kind, Policies, Policy, Role, Roles, User, Verifier};
use crate::queue::{Client, Error};
use crate::sql::parse::{AccountChange, AccountVerb};
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use std::sync::Arc;

const MAX_PASSWORD_BYTES: usize = 1024;

pub async fn change_accounts(
    client: &mut Client,
    run: &Run,
    change: &AccountChange,
) -> Result<Response> {
    let login = client.login().clone();
    let names: Vec<_> =
        change.users.iter().map(|name| name.as_ref().unwrap_or(&login.user)).collect();
    let is_own_password = change.verb == AccountVerb::Alter
        && change.roles.is_empty()
        && matches!(change.password, Some(Some(_)))
        && names == [&login.user];
    if !is_own_password {
        client.require_server_admin_to_write().map_err(Refusal::during(change.tag))?;
    }
    let new_verifier = match change.password.clone() {
        Some(Some(password)) => Some(Some(offload_if(true, move || verifier(&password.0)).await?)),
        Some(None) => Some(None),
        None => None,
    };
    let (mut changes, mut warning) = (client.policy_changes(Kind::User).await?, None);
    let places = places(change, changes.after())?;
    for name in names {
        let mut user = match (change.verb, changes.after().user(name)) {
            (AccountVerb::Create, None) => User::new(name.as_str().into(), run.context.now),
            (AccountVerb::Create, Some(_)) => return Err(Refusal::role_exists(name)),
            (_, None) if Role::from_name(name).is_some() => {
                let hint = "The five roles are fixed. Name a user.";
                return Err(Refusal::unsupported(format!("changing the role {name}"), hint));
            }
            (AccountVerb::DropIfExists, None) => continue,
            (_, None) => {
                let message = format!("role {} does not exist", quoted(name));
                let hint = "\\du lists the users, and CREATE USER adds one.";
                return Err(Refusal::new(SqlState::UNDEFINED_OBJECT, message, hint));
            }
            (AccountVerb::Alter, Some(user)) => User::clone(user),
            (_, Some(_)) => {
                changes.remove(name.as_str().into());
                continue;
            }
        };
        for &(role, is_given) in &change.roles {
            for &place in &places {
                user.set_role(place, role, is_given);
            }
        }
        if change.roles.iter().any(|&(_, is_given)| is_given) {
            // It now has a role that keeps it out of other databases, or lets it into all.
            let databases = changes.after().database_names();
            user.grants.retain(|id, roles| databases.contains_key(id) && !roles.is_empty());
        }
        warning = warning.or_else(|| remaining_grant_warning(change, &user));
        if let Some(verifier) = &new_verifier {
            user.verifier = verifier.clone();
        }
        // The queue would refuse to be left with users and no admin.
        if !changes.after().has_users() {
            warning = first_user_warning(&user);
            user.set_role(None, Role::Admin, true);
        }
        changes.put(Policy::User(Arc::new(user)))?;
    }
    let (purpose, count) = (run.purpose(change.command, None), changes.touched().len());
    client.change_policies(&changes, &purpose, count).await.map_err(Refusal::during(change.tag))?;
    Ok(Response { warning, ..Response::plain(change.tag) })
}

/// The databases that the statement's roles are for, where `None` is all.
fn places(change: &AccountChange, known: &Policies) -> Result<Vec<Option<DatabaseId>>> {
    if change.databases.is_empty() {
        return Ok(vec![None]);
    }
    let find = |name: &String| match known.database(name) {
        Some(database) => Ok(Some(database.id)),
        None => Err(Error::NoSuchDatabase(name.as_str().into()).into()),
    };
    change.databases.iter().map(find).collect()
}

/// A revoke takes back only the grant of its own form, which may leave the user the role.
fn remaining_grant_warning(change: &AccountChange, user: &User) -> Option<Refusal> {
    let mut revoked = change.roles.iter().filter(|(_, is_given)| !is_given).map(|&(role, _)| role);
    let (role, place, hint) = if change.databases.is_empty() {
        let role = revoked.find(|&role| user.grants.values().any(|it| it.is_granted(role)))?;
        (role, "a database", "\\du lists its grants. Revoke those ON DATABASE.")
    } else {
        let role = revoked.find(|&role| user.roles.is_granted(role))?;
        (role, "every database", "Revoke it without ON DATABASE, and grant it where it is needed.")
    };
    let message = format!("{} still has the role {} in {place}", quoted(&user.name), role.name());
    Some(Refusal::new(SqlState::PRIVILEGE_NOT_REVOKED, message, hint))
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
