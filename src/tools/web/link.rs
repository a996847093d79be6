//! URLs within the dashboard, and the parameters of URLs and forms.
//!
//! A name is always a parameter and never part of a path, where `..` or `/` would mean something.

use std::fmt;

/// Names and values, in order. A name may repeat.
#[derive(Clone, Default)]
pub struct Params(Vec<(String, String)>);

/// A path with its parameters.
#[derive(Clone)]
pub struct Link {
    path: String,
    params: Params,
}

impl Params {
    pub fn parse(encoded: &[u8]) -> Self {
        Self(form_urlencoded::parse(encoded).into_owned().collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// A field that is left empty is sent all the same, and means nothing.
    pub fn filled(&self, name: &str) -> Option<&str> {
        self.get(name).filter(|value| !value.is_empty())
    }

    pub fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    /// Of a text area, whose line breaks a browser sends as CRLF.
    pub fn lines(&self, name: &str) -> String {
        self.text(name).replace("\r\n", "\n")
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.0.retain(|(known, _)| known != name);
        self.0.push((name.into(), value.into()));
    }

    /// Those that are filled, and whose names are wanted.
    pub fn only(&self, is_wanted: impl Fn(&str) -> bool) -> Self {
        let kept = self.0.iter().filter(|(name, value)| is_wanted(name) && !value.is_empty());
        Self(kept.cloned().collect())
    }
}

impl Link {
    pub fn new(path: String) -> Self {
        Self { path, params: Params::default() }
    }

    /// An empty value takes the parameter out.
    pub fn with(mut self, name: &str, value: impl fmt::Display) -> Self {
        self.params.set(name, value.to_string());
        self.params = self.params.only(|_| true);
        self
    }

    pub fn with_all(mut self, params: &Params) -> Self {
        self.params.0.retain(|(name, _)| params.filled(name).is_none());
        self.params.0.extend(params.only(|_| true).0);
        self
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn params(&self) -> &Params {
        &self.params
    }
}

impl fmt::Display for Link {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(self.params.iter())
            .finish();
        write!(out, "{}{}{query}", self.path, if query.is_empty() { "" } else { "?" })
    }
}

impl maud::Render for Link {
    fn render_to(&self, buffer: &mut String) {
        self.to_string().render_to(buffer);
    }
}

/// Whether a URL that a form has sent back stays within the dashboard.
pub fn is_within(prefix: &str, url: &str) -> bool {
    let rest = url.strip_prefix(prefix).and_then(|rest| rest.strip_prefix('/'));
    rest.is_some_and(|rest| {
        let path = rest.split('?').next().unwrap_or_default();
        !path.starts_with('/')
            && path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/-".contains(&byte))
            && rest.bytes().all(|byte| byte.is_ascii_graphic())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_form_sends_a_browser_elsewhere() {
        assert!(is_within("", "/") && is_within("/ops", "/ops/jobs/7?q=a%2F.b"));
        for url in
            ["", "//a.example", "/\\a.example", "/\t/a.example", "https://a.example/", "/?\n"]
        {
            assert!(!is_within("", url), "{url}");
        }
        for url in ["/opsx/", "/ops/../other", "/ops/%2e%2e/other", "/other"] {
            assert!(!is_within("/ops", url), "{url}");
        }
    }
}
