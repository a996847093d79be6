//! From a request to a page's [`Visit`], and from the page's [`Answer`] to a response.

use super::logins::Login;
use super::{PATIENCE, Site};
use crate::tools::web::link::{Link, Params};
use crate::tools::web::problem::{Problem, Result};
use crate::tools::web::view::{layout, parts};
use crate::tools::web::visit::{self, Answer, Page, Refresh, STANDING, Standing, Visit};
use axum::extract::{Request, State};
use axum::http::{StatusCode, Uri};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{self, MethodRouter};
use maud::html;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub const LOGIN_COOKIE: &str = "login";
/// Carries word of a change to the page that follows it.
const NOTICE_COOKIE: &str = "notice";
const NOTICE_LIFETIME: Duration = Duration::from_secs(30);
/// Browsers drop a cookie of over 4 KiB, and a character can take 12 bytes there.
const MAX_NOTICE_CHARS: usize = 300;
/// The script sends this with a live update.
const LIVE_HEADER: &str = "x-live";
const MAX_FORM_BYTES: usize = 2 << 20;

/// What answers at one path.
pub type Route = MethodRouter<Arc<Site>>;

/// A route to a page that only reads.
pub fn get<F: Future<Output = Result<Answer>> + Send + 'static>(page: fn(Visit) -> F) -> Route {
    routing::get(move |State(site), request| exchange(site, request, page))
}

/// A route to a change. It runs to its end even if the browser stops waiting.
pub fn post<F: Future<Output = Result<Answer>> + Send + 'static>(page: fn(Visit) -> F) -> Route {
    routing::post(move |State(site), request| async move {
        tokio::spawn(exchange(site, request, page))
            .await
            .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    })
}

async fn exchange<F: Future<Output = Result<Answer>>>(
    site: Arc<Site>,
    request: Request,
    page: fn(Visit) -> F,
) -> Response {
    let (address, headers) = (&site.address, request.headers());
    let token = address.read_cookie(headers, LOGIN_COOKIE).unwrap_or_default();
    let notice =
        address.read_cookie(headers, NOTICE_COOKIE).filter(|_| !headers.contains_key(LIVE_HEADER));
    let login_page = login_link(&site, &request);
    let visit = match open(&site, request, site.logins.find(&token, Instant::now())).await {
        Ok(Some(visit)) => visit,
        Err(problem) if problem.status != StatusCode::UNAUTHORIZED => {
            return failure(&site, &problem);
        }
        // Their password has changed, or they have not given it yet.
        Ok(None) | Err(_) => {
            site.logins.close(&token);
            return Redirect::to(&login_page.to_string()).into_response();
        }
    };
    let page = match page(visit.clone()).await {
        Ok(Answer::Page(page)) => page,
        Ok(Answer::Done { next, notice }) => {
            let notice: String = notice.chars().take(MAX_NOTICE_CHARS).collect();
            let cookie = address.set_cookie(NOTICE_COOKIE, &notice, NOTICE_LIFETIME);
            return (cookie, Redirect::to(&next)).into_response();
        }
        Ok(Answer::Other(response)) => return response,
        Err(problem) => {
            let body = html! { h1.hidden { "That did not work" } p { a.button href=(visit.link("/")) { "Go to the overview" } } };
            Page::new("That did not work", Refresh::Never, body).with(Some(problem))
        }
    };
    let status = page.problem.as_ref().map_or(StatusCode::OK, |problem| problem.status);
    let shown = notice.is_some().then(|| address.set_cookie(NOTICE_COOKIE, "", Duration::ZERO));
    (status, shown, Html(layout::full(&visit, &page, notice.as_deref()).into_string()))
        .into_response()
}

fn login_link(site: &Site, request: &Request) -> Link {
    let asked = request.uri().path_and_query().filter(|_| request.method().is_safe());
    Link::new(format!("{}/login", site.address.prefix))
        .with("db", read_query(request.uri()).unwrap_or_default().text("db"))
        .with("next", asked.map(|url| url.as_str()).unwrap_or_default())
}

/// `None` if they have to log in.
async fn open(site: &Site, request: Request, login: Option<Login>) -> Result<Option<Visit>> {
    if login.is_none() && site.address.is_exposed {
        return Ok(None);
    }
    let (prefix, query) = (site.address.prefix.clone(), read_query(request.uri())?);
    let path = request.uri().path().strip_prefix(&prefix).unwrap_or_default().to_owned();
    let database =
        query.filled("db").or(login.as_ref().and_then(|login| login.database.as_deref()));
    let credentials = login.as_ref().map(|login| &login.credentials);
    let Some(db) = site.connect(credentials, database).await? else { return Ok(None) };
    // Only now, so that the limit on sessions is one on bodies in memory too.
    let form = read_form(request, MAX_FORM_BYTES).await?;
    let Some(standing) = db.rows_unlisted(STANDING).await?.first().map(Standing::of) else {
        return Ok(None);
    };
    db.set_up(site.query_timeout).await?;
    let is_logged_in = login.is_some();
    Ok(Some(Arc::new(visit::Request { db, standing, prefix, path, query, form, is_logged_in })))
}

pub fn read_query(uri: &Uri) -> Result<Params> {
    read_params(uri.query().unwrap_or_default().as_bytes())
}

pub async fn read_form(request: Request, max_bytes: usize) -> Result<Params> {
    let body = axum::body::to_bytes(request.into_body(), max_bytes);
    let Ok(Ok(body)) = tokio::time::timeout(PATIENCE, body).await else {
        let message = format!("the form is over {} KiB, or did not arrive whole", max_bytes >> 10);
        let hint = "Go back and try again, or use psql for a large payload.";
        return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, message, hint));
    };
    read_params(&body)
}

fn read_params(encoded: &[u8]) -> Result<Params> {
    let params = Params::parse(encoded);
    if params.iter().any(|(_, value)| value.contains('\0')) {
        return Err(Problem::bad_input("text cannot hold a NUL character", "Take it out."));
    }
    Ok(params)
}

/// A page for when there is no session to draw the usual one with.
pub fn failure(site: &Site, problem: &Problem) -> Response {
    let prefix = &site.address.prefix;
    let title =
        if problem.is_outage() { "The server cannot be reached" } else { "That did not work" };
    let body = html! {
        h1 { (title) }
        (parts::problem(problem))
        @if problem.is_outage() {
            p.muted data-outage { "This page keeps trying, and comes back by itself." }
        } @else {
            p { a href={ (prefix) "/" } { "Go to the overview" } ", or " a href={ (prefix) "/login" } { "log in" } "." }
        }
    };
    (problem.status, Html(layout::bare(prefix, title, &body).into_string())).into_response()
}

pub async fn not_found(State(site): State<Arc<Site>>, uri: Uri) -> Response {
    let prefix = &site.address.prefix;
    if uri.path() == prefix {
        return Redirect::to(&format!("{prefix}/")).into_response();
    }
    let hint = format!("The dashboard starts at {prefix}/. A proxy must pass the whole path on.");
    failure(&site, &Problem::missing("there is no such page", hint))
}
