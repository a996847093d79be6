//! Imports point one way: down the table in `docs/architecture.md`.

use regex::Regex;
use std::path::{Path, PathBuf};

/// Each of these words may appear only in the modules beside it.
const CONFINED: [(&str, &[&str]); 5] = [
    ("datafusion::", &["query"]),
    ("sqlparser::", &["dialect", "catalog"]),
    ("pgwire::", &["wire"]),
    ("fjall::", &["store", "upgrade"]),
    ("lsm_tree", &["upgrade"]),
];
/// What would make the engine depend on more than its arguments.
const IMPURE: [&str; 6] = ["tokio", "Instant", "SystemTime", "::now()", "std::fs", "std::thread"];

fn sources(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

#[test]
fn a_module_uses_only_those_below_it() {
    let table = include_str!("../../docs/architecture.md").split("\n## ").nth(1).unwrap();
    let rows = table.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    let layers: Vec<_> = rows.collect();
    let import = Regex::new(r"(in )?crate::(\w+|\{[^}]*)").unwrap();
    let (root, mut imports) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), 0);
    for file in sources(&root).iter().filter(|file| !file.ends_with("src/main.rs")) {
        let top = file.strip_prefix(&root).unwrap().iter().next().unwrap();
        let module = top.to_str().unwrap().trim_end_matches(".rs");
        let rank = layers.iter().position(|&layer| layer == module);
        let below = &layers[rank.unwrap_or_else(|| panic!("{module} is not in the table"))..];
        let (text, file) = (std::fs::read_to_string(file).unwrap(), file.display());
        for found in import.captures_iter(&text) {
            for path in found[2].trim_start_matches('{').split(',') {
                let used = path.trim().split("::").next().unwrap();
                assert!(below.contains(&used), "{file} uses {used}, which is not below it");
                imports += 1;
            }
        }
        for (word, modules) in CONFINED {
            assert!(modules.contains(&module) || !text.contains(word), "{file} uses {word}");
        }
        for word in IMPURE.iter().filter(|_| module == "engine") {
            assert!(!text.contains(word), "{file} uses {word}");
        }
    }
    assert!(imports > 500);
}
