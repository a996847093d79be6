//! Where browsers reach the dashboard, and what follows from that.

use super::Config;
use anyhow::{Result, ensure};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Uri, header};
use cookie::{Cookie, SameSite};
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;
use std::time::Duration;

/// The dashboard's URL as people type it.
#[derive(Clone)]
pub struct PublicUrl {
    /// As a browser writes it, with no default port.
    origin: String,
    host: String,
    prefix: String,
}

pub struct Address {
    /// For people.
    pub url: String,
    pub prefix: String,
    /// Whether it can be reached from another machine.
    pub is_exposed: bool,
    pub is_behind_proxy: bool,
    is_https: bool,
    public: Option<PublicUrl>,
    port: u16,
}

impl FromStr for PublicUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const HINT: &str = "give a URL such as https://ops.example.com/jobwire, with a plain path";
        let url: Uri = text.parse().map_err(|_| HINT)?;
        let (Some(scheme @ ("http" | "https")), Some(host), None) =
            (url.scheme_str(), url.host(), url.query())
        else {
            return Err(HINT);
        };
        let prefix = url.path().trim_end_matches('/');
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/-_.~".contains(&byte);
        if !prefix.bytes().all(is_plain) || prefix.contains("//") {
            return Err(HINT);
        }
        let usual_port = if scheme == "https" { 443 } else { 80 };
        let port = url.port_u16().filter(|&port| port != usual_port).map(|port| format!(":{port}"));
        let host = host.to_ascii_lowercase();
        let origin = format!("{scheme}://{host}{}", port.unwrap_or_default());
        Ok(Self { origin, host, prefix: prefix.into() })
    }
}

fn ip_of(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || ip_of(host).is_some_and(|ip| ip.is_loopback())
}

impl Address {
    pub fn new(config: &Config, bound: SocketAddr) -> Result<Self> {
        let public = config.public_url.clone();
        let is_exposed = !bound.ip().is_loopback()
            || config.is_behind_proxy
            || public.as_ref().is_some_and(|url| !is_loopback(&url.host));
        let is_https = config.https.is_some() || config.is_behind_proxy;
        ensure!(
            is_https || !is_exposed,
            "beyond loopback, passwords need TLS; give --https-cert and --https-key, or --behind-proxy"
        );
        ensure!(
            public.as_ref().is_none_or(|url| url.origin.starts_with("https:") == is_https),
            "--public-url must start with {}://",
            if is_https { "https" } else { "http" }
        );
        let own = format!("{}://{bound}", if config.https.is_some() { "https" } else { "http" });
        let prefix = public.as_ref().map(|url| url.prefix.clone()).unwrap_or_default();
        let url = format!("{}{prefix}/", public.as_ref().map_or(&own, |url| &url.origin));
        let (is_behind_proxy, port) = (config.is_behind_proxy, bound.port());
        Ok(Self { url, prefix, is_exposed, is_behind_proxy, is_https, public, port })
    }

    /// Any other name may be a stranger's, pointed here so that their page can read ours.
    pub fn is_own_host(&self, host: &str) -> bool {
        let Ok(authority) = host.to_ascii_lowercase().parse::<Authority>() else { return false };
        let name = authority.host();
        is_loopback(name)
            || (self.is_exposed && ip_of(name).is_some())
            || self.public.as_ref().is_some_and(|url| url.host == name)
    }

    pub fn is_own_origin(&self, origin: &str, host: &str) -> bool {
        origin == format!("{}://{host}", if self.is_https { "https" } else { "http" })
            || self.public.as_ref().is_some_and(|url| url.origin == origin)
    }

    /// Browsers share cookies between a host's ports, which may be different dashboards.
    fn cookie_name(&self, purpose: &str) -> String {
        format!("{}jobwire-{purpose}-{}", if self.is_https { "__Secure-" } else { "" }, self.port)
    }

    pub fn read_cookie(&self, headers: &HeaderMap, purpose: &str) -> Option<String> {
        let name = self.cookie_name(purpose);
        let lines = headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
        let found =
            lines.flat_map(Cookie::split_parse_encoded).flatten().find(|it| it.name() == name);
        found.map(|cookie| cookie.value().into())
    }

    /// The header that sets a cookie, or with no lifetime, removes it.
    pub fn set_cookie(
        &self,
        purpose: &str,
        value: &str,
        lifetime: Duration,
    ) -> [(header::HeaderName, String); 1] {
        let cookie = Cookie::build((self.cookie_name(purpose), value))
            .path(format!("{}/", self.prefix))
            .http_only(true)
            .secure(self.is_https)
            // A link in an alert has to arrive logged in.
            .same_site(SameSite::Lax)
            .max_age(lifetime.try_into().unwrap_or_default());
        [(header::SET_COOKIE, cookie.build().encoded().to_string())]
    }
}
