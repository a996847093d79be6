//! libpq's password file, whose lines are `host:port:database:user:password`.

use super::settings::Settings;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

/// The text of the named file, or of `~/.pgpass`. As in libpq, one that is missing, or that others
/// can read, counts as empty.
pub fn read(named: Option<String>) -> String {
    let path = named.map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".pgpass")));
    let Some(path) = path else { return String::new() };
    if fs::metadata(&path).is_ok_and(|file| file.permissions().mode() & 0o077 != 0) {
        eprintln!("jobwire: {} is ignored, as others have access; chmod 600 it", path.display());
        return String::new();
    }
    fs::read_to_string(path).unwrap_or_default()
}

/// The password on the first line that matches one host's settings.
pub fn find(file: &str, host: &Settings) -> Option<String> {
    let user = host.get("user")?;
    let wanted = [host.get("host")?, host.get("port")?, host.get("dbname").unwrap_or(user), user];
    file.lines().filter(|line| !line.starts_with('#')).find_map(|line| {
        let mut rest = line;
        for value in wanted {
            rest = match (rest.strip_prefix("*:"), first_field(rest)) {
                (Some(after), _) => after,
                (None, (field, after)) => after.filter(|_| field == *value)?,
            };
        }
        Some(first_field(rest).0)
    })
}

/// The text up to a colon, and what follows that. A backslash makes the next character plain.
fn first_field(line: &str) -> (String, Option<&str>) {
    let (mut field, mut characters) = (String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => return (field, Some(characters.as_str())),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            other => field.push(other),
        }
    }
    (field, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_line_that_matches_gives_the_password() {
        let file =
            "#*:*:*:*:no\r\ndb:1:ann:ann:a\\:b\\\\\r\n\\:\\:1:*:*:*:six\ndb:*:*:ann\ndb:*:*:*:any";
        for (host, port, expected) in [
            ("db", "1", Some(r"a:b\")),
            ("::1", "1", Some("six")),
            ("db", "2", Some("any")),
            ("other", "1", None),
        ] {
            let settings = [("host", host), ("port", port), ("user", "ann")];
            let settings = settings.map(|(key, value)| (key.into(), value.into())).into();
            assert_eq!(find(file, &settings).as_deref(), expected);
        }
    }
}
