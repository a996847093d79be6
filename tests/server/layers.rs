//! The walls that privacy cannot keep: which way imports point, and where each library is used.
//!
//! Privacy keeps everything outside `queue` from its engine, store, runtime and cluster.

use regex::Regex;
use std::path::{Path, PathBuf};

/// Each top-level module, and the others that it may use.
const WINGS: [(&str, &[&str]); 8] = [
    ("cli", &["server", "tools", "sql", "queue"]),
    ("server", &["postgres", "beanstalkd", "sql", "queue", "net"]),
    ("beanstalkd", &["queue", "net"]),
    ("tools", &["net"]),
    ("postgres", &["sql", "queue", "net"]),
    ("sql", &["queue"]),
    ("queue", &["net"]),
    ("net", &[]),
];

/// The layers of `queue`. Each may use only those after it.
const QUEUE_LAYERS: [&str; 14] = [
    "offline", "service", "client", "upgrade", "cluster", "runtime", "error", "message",
    "validate", "engine", "store", "format", "policy", "job",
];

/// Each of these words may appear only under the paths beside it.
const CONFINED: [(&str, &[&str]); 9] = [
    ("sqlparser::", &["sql/parse", "sql/bind", "sql/catalog"]),
    ("pgwire::", &["postgres/wire"]),
    ("fjall::", &["queue/store", "queue/upgrade"]),
    ("lsm_tree", &["queue/upgrade"]),
    ("openraft", &["queue/cluster", "queue/upgrade"]),
    // It works on the data with no role checked, so no front end may.
    ("offline::", &["cli", "server"]),
    // The dashboard's is the driver's.
    ("SqlState", &["sql", "postgres", "tools/web"]),
    ("axum::", &["tools/web"]),
    ("socket2", &["net"]),
];

/// What would make the engine depend on more than its arguments.
const IMPURE: [&str; 6] = ["tokio", "Instant", "SystemTime", "::now()", "std::fs", "std::thread"];

fn files_under(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

/// Each file of a module in `src`, with its path from there.
fn sources() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let read = |file: PathBuf| {
        let name = file.strip_prefix(&root).unwrap().to_str().unwrap().to_owned();
        (name, std::fs::read_to_string(file).unwrap())
    };
    let mut sources: Vec<_> = files_under(&root).into_iter().map(read).collect();
    sources.retain(|(name, _)| name.contains('/'));
    sources
}

/// The names that follow `prefix::` in the text, whether alone or in braces.
fn used_after(prefix: &str, text: &str) -> Vec<String> {
    let path = Regex::new(&format!(r"\b{prefix}::(\w+|\{{[^}}]*)")).unwrap();
    let mut names = Vec::new();
    for found in path.captures_iter(text) {
        for path in found[1].trim_start_matches('{').split(',') {
            names.push(path.trim().split("::").next().unwrap().to_owned());
        }
    }
    names
}

#[test]
fn a_wing_uses_only_those_below_it() {
    let mut imports = 0;
    for (name, text) in sources() {
        let wing = name.split('/').next().unwrap();
        let found = WINGS.iter().find(|(known, _)| *known == wing);
        let (_, allowed) = found.unwrap_or_else(|| panic!("{wing} is not in the table"));
        for used in used_after("crate", &text) {
            assert!(used == wing || allowed.contains(&&*used), "{name} uses {used}");
            imports += 1;
        }
    }
    assert!(imports > 500);
}

#[test]
fn a_layer_of_the_queue_uses_only_those_below_it() {
    let rank = |layer: &str| QUEUE_LAYERS.iter().position(|&known| known == layer);
    let mut imports = 0;
    for (name, text) in sources() {
        let Some(path) = name.strip_prefix("queue/").filter(|&path| path != "mod.rs") else {
            continue;
        };
        let layer = path.split(['/', '.']).next().unwrap();
        let own = rank(layer).unwrap_or_else(|| panic!("{layer} is not in the table"));
        for used in used_after("crate::queue", &text) {
            assert!(rank(&used).is_none_or(|used| used >= own), "{name} uses {used}");
            imports += 1;
        }
    }
    assert!(imports > 300);
}

#[test]
fn a_library_stays_in_its_place_and_the_engine_is_pure() {
    for (name, text) in sources() {
        for (word, paths) in CONFINED {
            let may = paths.iter().any(|path| name.starts_with(path));
            assert!(may || !text.contains(word), "{name} uses {word}");
        }
        if name.starts_with("queue/engine") {
            for word in IMPURE {
                assert!(!text.contains(word), "{name} uses {word}");
            }
        }
    }
}
