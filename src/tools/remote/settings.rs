//! Where to connect, read as libpq reads it: the URL first, and then the `PG*` variables.
//!
//! tokio-postgres reads no variables, refuses the keywords that name certificates, and cannot say
//! which parts a URL left out.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use percent_encoding::percent_decode_str;
use regex::Regex;
use std::collections::BTreeMap;

/// By libpq's keywords.
pub type Settings = BTreeMap<String, String>;

const VARIABLES: [(&str, &str); 14] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("dbname", "PGDATABASE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];

pub fn read(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Settings> {
    let given = match url.trim().split_once("://") {
        Some(("postgres" | "postgresql", rest)) => of_url(rest)?,
        _ => of_keywords(url)?,
    };
    let inherited = VARIABLES.iter().filter_map(|&(key, name)| Some((key.into(), variable(name)?)));
    Ok(inherited.chain(given).filter(|(_, value)| !value.trim_matches(',').is_empty()).collect())
}

fn of_url(rest: &str) -> Result<Vec<(String, String)>> {
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
    ensure!(!database.contains('@'), "write a / in a password as %2F");
    let (login, addresses) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let addresses = addresses.split(',').map(|address| {
        let split = address.rsplit_once(':').filter(|_| !address.ends_with(']'));
        split.unwrap_or((address, ""))
    });
    let hosts = addresses.clone().map(|(host, _)| host.trim_matches(['[', ']'])).join(",");
    let ports = addresses.map(|(_, port)| port).join(",");
    let parts = [
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", &ports),
        ("dbname", database),
    ];
    let options = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| {
        pair.split_once('=').context("an option has no value; write a ? in a password as %3F")
    });
    let decode = |(key, value): (&str, &str)| {
        Ok((key.into(), percent_decode_str(value).decode_utf8()?.into()))
    };
    parts.map(Ok).into_iter().chain(options).map(|pair| decode(pair?)).collect()
}

fn of_keywords(text: &str) -> Result<Vec<(String, String)>> {
    let pair = Regex::new(r"(\w+)\s*=\s*(?:'((?:[^'\\]|\\.)*)'|((?:[^\s'\\]|\\.)+))")?;
    ensure!(
        pair.replace_all(text, "").trim().is_empty(),
        "write it as postgres://USER@HOST:PORT, or as keywords such as host=HOST port=PORT"
    );
    let escape = Regex::new(r"\\(.)")?;
    let pairs = pair.captures_iter(text).map(|found| found.extract().1);
    Ok(pairs.map(|[key, value]| (key.into(), escape.replace_all(value, "$1").into())).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_url_comes_first_and_the_variables_fill_its_gaps() {
        let variable = |name: &str| ["PGPORT", "PGUSER"].contains(&name).then(|| name.to_owned());
        for (url, expected) in [
            ("", "port=PGPORT user=PGUSER"),
            ("postgres://[::1]", "host=::1 port=PGPORT user=PGUSER"),
            (
                " postgresql://a:p%2F@w@one:1,[::1]:2/d?sslrootcert=c%20a+b\n",
                "dbname=d host=one,::1 password=p/@w port=1,2 sslrootcert=c a+b user=a",
            ),
            (r"user = a password='it\'s ://'", "password=it's :// port=PGPORT user=a"),
        ] {
            let found = read(url, variable).unwrap();
            let found = found.iter().map(|(key, value)| format!("{key}={value}")).join(" ");
            assert_eq!(found, expected);
        }
        for url in ["localhost:7432", "http://a", "postgres://a:b/c@d", "postgres://a:b?c@d"] {
            assert!(read(url, variable).is_err(), "{url}");
        }
    }
}
