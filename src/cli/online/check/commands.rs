//! The commands that deploy what has been checked.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

const USUAL_PATH: &str = "/headroom";

/// `lists` are the template's. `files` hold the configuration, unless it is stored under `path` already.
pub fn to_deploy(
    lists: &BTreeMap<&str, BTreeSet<String>>,
    files: &[PathBuf],
    path: Option<&str>,
    namespace: Option<&str>,
) -> String {
    let path = path.unwrap_or(USUAL_PATH).trim_end_matches('/');
    let (mut text, mut names) = (String::new(), BTreeSet::new());
    for file in files {
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        let mut name = stem.replace(
            |letter: char| !letter.is_ascii_alphanumeric() && !"-_.".contains(letter),
            "-",
        );
        while !names.insert(name.clone()) {
            name.push('_');
        }
        let (name, value) = (
            quoted(&format!("{path}/{name}")),
            quoted(&format!("file://{}", file.display())),
        );
        text += &format!(
            "aws ssm put-parameter --name {name} --type String --overwrite --value {value}\n"
        );
    }
    text += "sam deploy --stack-name headroom --resolve-s3 --capabilities CAPABILITY_IAM --parameter-overrides";
    let lists = lists
        .iter()
        .map(|(list, items)| format!("{list}={}", Vec::from_iter(items.iter().cloned()).join(",")));
    let settings = [format!("ConfigPath={path}")]
        .into_iter()
        .chain(namespace.map(|name| format!("Namespace={name}")));
    settings.chain(lists).fold(text, |text, parameter| {
        format!("{text} \\\n  {}", quoted(&parameter))
    }) + "\n"
}

/// For a POSIX shell.
fn quoted(word: &str) -> String {
    let is_plain = word
        .chars()
        .all(|letter| letter.is_ascii_alphanumeric() || "-_./:=,".contains(letter));
    if is_plain {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

#[test]
fn a_name_stays_one_word_and_no_file_overwrites_another() {
    let lists = BTreeMap::from([("ScaledGroupNames", BTreeSet::from(["it's $(here)".into()]))]);
    let text = to_deploy(
        &lists,
        &["a/my team.yaml".into(), "b/my team.yaml".into()],
        None,
        None,
    );
    assert!(
        text.contains(r"'ScaledGroupNames=it'\''s $(here)'")
            && text.contains("--value 'file://a/my team.yaml'"),
        "{text}"
    );
    assert!(
        text.contains("/headroom/my-team ") && text.contains("/headroom/my-team_ "),
        "{text}"
    );
}
