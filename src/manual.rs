//! What the tests of the manual share, and the test of its links.

use std::path::{Path, PathBuf};

use regex_lite::Regex;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Returns the project's Markdown files.
pub fn pages() -> Vec<PathBuf> {
    let mut pages = Vec::new();
    let mut folders = vec![PathBuf::from(ROOT)];
    while let Some(folder) = folders.pop() {
        for entry in std::fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let is_in_manual = ["docs", "benches"]
                .iter()
                .any(|name| path.starts_with(Path::new(ROOT).join(name)));
            if path.is_dir() && is_in_manual {
                folders.push(path);
            } else if path.extension().is_some_and(|extension| extension == "md") {
                pages.push(path);
            }
        }
    }
    pages
}

/// Fails unless the project's file has this text. With `UPDATE` set, it writes the text first.
#[cfg(feature = "simulator")]
pub fn assert_generated(file: &str, text: &str) {
    let path = Path::new(ROOT).join(file);
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(&path, text).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == text,
        "{file} is stale; run UPDATE=1 cargo test generated"
    );
}

/// Returns a page's text without its blocks of code.
fn prose(page: &Path) -> String {
    let text = std::fs::read_to_string(page).unwrap();
    text.split("```").step_by(2).collect()
}

/// Returns the anchors that GitHub gives a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase();
        let mut anchor = words.replace(' ', "-");
        anchor.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
        anchor
    };
    let prose = prose(page);
    let headings = prose.lines().filter(|line| line.starts_with('#'));
    headings.map(anchor).collect()
}

/// Returns true if a relative link on the page leads to a file, and to a heading of that file if it names one.
fn resolves(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = match file {
        "" => page.to_owned(),
        _ => page.parent().unwrap().join(file),
    };
    target.exists() && (anchor.is_empty() || anchors(&target).iter().any(|found| found == anchor))
}

#[test]
fn every_relative_link_resolves() {
    let relative_link = Regex::new(r"\]\(([^):\s]+)\)").unwrap();
    let mut links = 0;
    let mut broken = Vec::new();
    for page in pages() {
        for found in relative_link.captures_iter(&prose(&page)) {
            links += 1;
            if !resolves(&page, &found[1]) {
                broken.push(format!("{}: {}", page.display(), &found[1]));
            }
        }
    }
    assert!(broken.is_empty(), "broken links:\n{}", broken.join("\n"));
    assert!(links >= 100, "only {links} links were found");
}

#[test]
fn the_index_lists_every_page() {
    let docs = Path::new(ROOT).join("docs");
    let index = prose(&docs.join("README.md"));
    for page in pages() {
        if let Ok(name) = page.strip_prefix(&docs) {
            let name = name.to_str().unwrap().replace('\\', "/");
            let is_listed = index.contains(&format!("]({name})"));
            assert!(is_listed || name == "README.md", "{name} is not listed");
        }
    }
}
