//! What is checked of every request, and added to every response.

use super::Site;
use super::exchange::failure;
use crate::tools::web::problem::{Problem, Result};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{self, HeaderName, HeaderValue};
use axum::middleware::Next;
use axum::response::Response;
use std::sync::Arc;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

const HEADERS: [(HeaderName, &str); 6] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    // With `no-referrer`, a browser would hide the origin of our own forms.
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
];

pub async fn guard(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let mut response = match check(&site, &request) {
        Ok(()) => next.run(request).await,
        Err(problem) => failure(&site, &problem),
    };
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

fn check(site: &Site, request: &Request) -> Result<()> {
    let header = |name| request.headers().get(name).and_then(|value| value.to_str().ok());
    let host = header("host").unwrap_or_default();
    if !site.address.is_own_host(host) {
        let message = format!("this dashboard does not answer to the name {host:?}");
        let hint = "Use its address, or start it with --public-url and the URL that you typed.";
        return Err(Problem::new(StatusCode::FORBIDDEN, message, hint));
    }
    let is_own = if request.method().is_safe() {
        // Another site may link to a page, but not have one loaded unseen, to time a search.
        let is_foreign = matches!(header("sec-fetch-site"), Some("cross-site" | "same-site"));
        !is_foreign || header("sec-fetch-dest") == Some("document")
    } else {
        header("origin").is_some_and(|origin| site.address.is_own_origin(origin, host))
    };
    if !is_own {
        let hint = "Use the dashboard's own pages. Behind a proxy, give it --public-url.";
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            "the request came from another site",
            hint,
        ));
    }
    Ok(())
}
