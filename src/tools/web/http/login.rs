//! Logging in and out.

use super::Site;
use super::exchange::{LOGIN_COOKIE, read_form, read_query};
use super::logins::{FAILURE_WINDOW, Login};
use crate::tools::remote::Credentials;
use crate::tools::web::link::{Link, Params, is_within};
use crate::tools::web::problem::{Problem, Result};
use crate::tools::web::view::{layout, parts};
use axum::extract::{Extension, Request, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{Html, IntoResponse, Redirect, Response};
use maud::html;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

const MAX_FORM_BYTES: usize = 16 << 10;
/// The server's own limit.
const MAX_NAME_BYTES: usize = 63;

pub async fn show(State(site): State<Arc<Site>>, uri: Uri) -> Response {
    let query = read_query(&uri).unwrap_or_default();
    let mut form = Params::default();
    form.set("db", query.filled("db").or(site.endpoint.database()).unwrap_or("jobs"));
    page(&site, &query, &form, None)
}

pub async fn log_in(
    State(site): State<Arc<Site>>,
    Extension(peer): Extension<SocketAddr>,
    request: Request,
) -> Response {
    let query = read_query(request.uri()).unwrap_or_default();
    let address = client_address(&site, request.headers()).unwrap_or(peer.ip());
    let form = match read_form(request, MAX_FORM_BYTES).await {
        Ok(form) => form,
        Err(problem) => return page(&site, &query, &Params::default(), Some(problem)),
    };
    let token = match verify(&site, &form, address).await {
        Ok(token) => token,
        Err(problem) => return page(&site, &query, &form, Some(problem)),
    };
    let prefix = &site.address.prefix;
    // A page of another database may be closed to them.
    let is_same_database = query.filled("db").is_none_or(|name| name == form.text("db"));
    let next = query.get("next").filter(|url| is_same_database && is_within(prefix, url));
    let cookie = site.address.set_cookie(LOGIN_COOKIE, &token, site.logins.lifetime);
    (cookie, Redirect::to(next.unwrap_or(&format!("{prefix}/")))).into_response()
}

pub async fn log_out(State(site): State<Arc<Site>>, headers: HeaderMap) -> Response {
    if let Some(token) = site.address.read_cookie(&headers, LOGIN_COOKIE) {
        site.logins.close(&token);
    }
    let cookie = site.address.set_cookie(LOGIN_COOKIE, "", Duration::ZERO);
    (cookie, Redirect::to(&format!("{}/login", site.address.prefix))).into_response()
}

/// A proxy adds its own client last. What comes before that is the client's word.
fn client_address(site: &Site, headers: &HeaderMap) -> Option<IpAddr> {
    let forwarded = headers.get_all("x-forwarded-for").iter().next_back();
    let last =
        forwarded.filter(|_| site.address.is_behind_proxy)?.to_str().ok()?.rsplit(',').next()?;
    last.trim().parse().ok()
}

/// Gives the new login's token.
async fn verify(site: &Site, form: &Params, address: IpAddr) -> Result<String> {
    let (user, password) = (form.text("user"), form.text("password"));
    let wrong = || {
        let hint = "Use the name and password that you would give psql.";
        Problem::new(StatusCode::UNAUTHORIZED, "the user or the password is wrong", hint)
    };
    if !(1..=MAX_NAME_BYTES).contains(&user.len()) || password.is_empty() {
        return Err(wrong());
    }
    if site.address.is_exposed && !site.has_users().await? {
        let message = "the server has no users, so its dashboard keeps to loopback";
        return Err(Problem::new(StatusCode::FORBIDDEN, message, "Add one with CREATE USER."));
    }
    if !site.logins.may_try(address, user, Instant::now()) {
        let hint = format!("Wait up to {} minutes, and try again.", FAILURE_WINDOW.as_secs() / 60);
        return Err(Problem::new(
            StatusCode::TOO_MANY_REQUESTS,
            "too many logins have failed",
            hint,
        ));
    }
    let credentials = Credentials { user: user.into(), password: password.into() };
    let connected = site.connect(Some(&credentials), form.filled("db")).await;
    if connected.as_ref().is_err_and(|problem| problem.status == StatusCode::UNAUTHORIZED) {
        tracing::warn!("a login as {user:?} from {address} failed");
        return Err(wrong());
    }
    site.logins.forgive(address, user);
    connected?;
    tracing::info!("{user:?} logged in from {address}");
    let login = Login { credentials, database: form.filled("db").map(str::to_owned) };
    site.logins.open(login, Instant::now()).map_err(|cause| {
        Problem::new(StatusCode::INTERNAL_SERVER_ERROR, cause.to_string(), "Try again.")
    })
}

fn page(site: &Site, query: &Params, form: &Params, problem: Option<Problem>) -> Response {
    let prefix = &site.address.prefix;
    let body = html! {
        h1 { "Log in" }
        p.muted { "Use your jobwire user. What you can do here is what its roles allow." }
        @if let Some(problem) = &problem { (parts::problem(problem)) }
        form.stack method="post" action=(Link::new(format!("{prefix}/login")).with_all(query)) {
            label.field { span { "User" }
                input name="user" value=(form.text("user")) required autofocus
                    autocomplete="username" autocapitalize="none" spellcheck="false";
            }
            label.field { span { "Password" }
                input name="password" type="password" required autocomplete="current-password";
            }
            label.field { span { "Database" }
                input name="db" value=(form.text("db")) autocapitalize="none" spellcheck="false";
            }
            button.primary { "Log in" }
        }
    };
    let status = problem.map_or(StatusCode::OK, |problem| problem.status);
    (status, Html(layout::bare(prefix, "Log in", &body).into_string())).into_response()
}
