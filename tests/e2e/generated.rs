//! What the repository holds twice is written from its one source. `UPDATE=1 cargo test generated` does that.

use crate::support::{project_file, read};

#[track_caller]
fn is_current(path: &str, wanted: &str) {
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(project_file(path), wanted).unwrap();
    }
    assert!(read(path) == wanted, "{path} is out of date; run UPDATE=1 cargo test generated");
}

/// Replaces the lines from each `# Generated from FILE` to the next `# End`.
fn with_regions(text: &str, content: impl Fn(&str) -> String) -> String {
    let (mut lines, mut result) = (text.lines(), String::new());
    while let Some(line) = lines.next() {
        result += &format!("{line}\n");
        if let Some((indent, source)) = line.split_once("# Generated from ") {
            result.extend(content(source).lines().map(|line| format!("{indent}{line}").trim_end().to_owned() + "\n"));
            result += &format!("{}\n", lines.find(|line| line.trim() == "# End").unwrap());
        }
    }
    result
}

#[test]
fn the_template_holds_the_shared_files() {
    let block = |source: &str| format!("- |\n  {}", read(source).replace('\n', "\n  ").trim_end());
    is_current("template.yaml", &with_regions(&read("template.yaml"), block));
}
