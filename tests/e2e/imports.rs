//! Imports run one way: no module can be reached from itself.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex_lite::Regex;

use crate::support::project_file;

/// By their paths, such as `crate::control::plan`. Tests may import what they like.
fn modules(folder: &Path, path: &str, found: &mut BTreeMap<String, String>) {
    for file in std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        let name = file.file_stem().unwrap().to_str().unwrap();
        let own = if name == "mod" {
            path.to_owned()
        } else {
            format!("{path}::{name}")
        };
        match name {
            "bin" | "lib" | "stories" | "faults" | "schema" => {}
            _ if name.contains("test") => {}
            _ if file.is_dir() => modules(&file, &own, found),
            _ if file.extension().is_some_and(|ending| ending == "rs") => {
                let text = std::fs::read_to_string(&file).unwrap();
                found.insert(
                    own,
                    text.split("#[cfg(test)]\nmod tests {")
                        .next()
                        .unwrap()
                        .into(),
                );
            }
            _ => {}
        }
    }
}

fn imports(module: &str, all: &BTreeMap<String, String>) -> BTreeSet<String> {
    let line = Regex::new(r"use ((?:\w+::)+)\{?([^;]*);").unwrap();
    let parent = module.rsplit_once("::").unwrap().0;
    let mut found = BTreeSet::new();
    for import in line.captures_iter(&all[module]) {
        let start = match import[1].split_once("::").unwrap() {
            ("crate", _) => import[1].to_owned(),
            ("super", rest) => format!("{parent}::{rest}"),
            _ => format!("{module}::{}", &import[1]),
        };
        for name in import[2]
            .split([',', '}'])
            .map(str::trim)
            .filter(|name| !name.is_empty())
        {
            let path = format!("{start}{name}::");
            found.extend(
                all.keys()
                    .filter(|other| path.starts_with(&format!("{other}::")))
                    .max_by_key(|other| other.len())
                    .cloned(),
            );
        }
    }
    found.remove(module);
    found
}

#[test]
fn there_is_no_circle() {
    let mut all = BTreeMap::new();
    modules(&project_file("src"), "crate", &mut all);
    let mut left: BTreeMap<&String, _> = all
        .keys()
        .map(|module| (module, imports(module, &all)))
        .collect();
    assert!(left[&"crate::scaler".to_owned()].contains("crate::control"));
    while let Some(leaf) = left
        .iter()
        .find(|(_, own)| own.iter().all(|other| !left.contains_key(other)))
        .map(|(&name, _)| name)
    {
        left.remove(leaf);
    }
    assert!(
        left.is_empty(),
        "these are in a circle, or import one: {:#?}",
        left.keys()
    );
}
