//! Where to connect, read as libpq reads it: the URL first, and then the `PG*` variables.
//!
//! tokio-postgres reads no variables, refuses the keywords that name certificates, and cannot say
//! which parts a URL left out.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex::Regex;
use std::collections::BTreeMap;

/// By libpq's keywords.
pub type Settings = BTreeMap<String, String>;

const VARIABLES: [(&str, &str); 27] = [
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
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("passfile", "PGPASSFILE"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("gssencmode", "PGGSSENCMODE"),
    ("require_auth", "PGREQUIREAUTH"),
    ("requirepeer", "PGREQUIREPEER"),
    ("requiressl", "PGREQUIRESSL"),
    ("service", "PGSERVICE"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
];

/// Settings that can tighten security and that the tools lack, each with the values that ask for no
/// more than the tools do anyway.
const UNSUPPORTED: [(&str, &[&str]); 9] = [
    ("gssencmode", &["disable", "prefer"]),
    ("require_auth", &[]),
    ("requirepeer", &[]),
    ("requiressl", &["0"]),
    ("service", &[]),
    ("ssl_min_protocol_version", &["TLSv1", "TLSv1.1", "TLSv1.2"]),
    ("sslcertmode", &["allow"]),
    ("sslcrl", &[]),
    ("sslcrldir", &[]),
];

pub fn read(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Settings> {
    let given = match url.trim().split_once("://") {
        Some(("postgres" | "postgresql", rest)) => of_url(rest)?,
        _ => of_keywords(url)?,
    };
    let inherited = VARIABLES.iter().filter_map(|&(key, name)| Some((key.into(), variable(name)?)));
    let all = inherited.chain(given).filter(|(_, value)| !value.trim_matches(',').is_empty());
    let mut settings: Settings = all.collect();
    for (key, name) in VARIABLES {
        if let Some((_, harmless)) = UNSUPPORTED.iter().find(|(known, _)| *known == key)
            && let Some(value) = settings.remove(key)
        {
            ensure!(
                harmless.contains(&value.as_str()),
                "{key}={value} is not supported; leave it out, and unset {name}"
            );
        }
    }
    Ok(settings)
}

/// One setting, as it is written in a list of keywords.
pub fn keyword(key: &str, value: &str) -> String {
    format!("{key}='{}'", value.replace('\\', r"\\").replace('\'', r"\'"))
}

/// `url`, followed by those of `settings` that say where the server is and that it lacks.
pub fn completed(url: &str, settings: &Settings) -> Result<String> {
    let given = read(url, |_| None)?;
    let keys = ["host", "port", "user", "sslmode", "sslrootcert", "sslcert", "sslkey"].into_iter();
    let missing = keys
        .filter_map(|key| Some((key, settings.get(key).filter(|&it| given.get(key) != Some(it))?)));
    let mut url = if url.trim().is_empty() { "postgres://" } else { url.trim() }.to_owned();
    let is_keywords = !url.starts_with("postgres://") && !url.starts_with("postgresql://");
    for (key, value) in missing {
        url += &if is_keywords {
            format!(" {}", keyword(key, value))
        } else {
            let separator = if url.contains('?') { '&' } else { '?' };
            format!("{separator}{key}={}", utf8_percent_encode(value, NON_ALPHANUMERIC))
        };
    }
    Ok(url)
}

/// Splits the lists of hosts, addresses and ports. One port, or one host's name, serves for all.
pub fn for_each_host(settings: &Settings) -> Result<Vec<Settings>> {
    let lists = ["host", "hostaddr", "port"]
        .into_iter()
        .filter_map(|key| Some((key, settings.get(key)?.split(',').collect_vec())))
        .collect_vec();
    let count = lists.iter().map(|(_, list)| list.len()).max().unwrap_or(1);
    let mut hosts = vec![settings.clone(); count];
    for (key, list) in lists {
        ensure!([1, count].contains(&list.len()), "give one {key}, or one for each host");
        for (host, value) in hosts.iter_mut().zip(list.iter().cycle()) {
            host.insert(key.into(), (*value).into());
        }
    }
    Ok(hosts)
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
    fn a_setting_that_would_tighten_security_is_never_ignored() {
        for (name, value) in [("PGSSLCRL", "a.crl"), ("PGSSLMINPROTOCOLVERSION", "TLSv1.3")] {
            let error = read("", |asked| (asked == name).then(|| value.into())).unwrap_err();
            assert!(error.to_string().contains(name), "{error}");
        }
        assert!(read("gssencmode=require", |_| None).is_err());
        assert_eq!(read("gssencmode=disable", |_| None).unwrap(), Settings::new());
    }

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
