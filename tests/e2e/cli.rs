//! Running `headroom`, and what all its commands share.

use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::support::account::{Account, Fault};
use crate::support::sealed;

#[derive(Debug)]
pub struct Run {
    pub succeeded: bool,
    pub out: String,
    pub err: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(
            !err.contains("panicked") && !out.contains('\x1b'),
            "{out}{err}"
        );
        Self {
            succeeded: output.status.success(),
            out,
            err,
        }
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{self:#?}"))
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(
            self.out.contains(text),
            "{text:?} is not in\n{}{}",
            self.out,
            self.err
        );
        self
    }

    #[track_caller]
    pub fn fails_in_one_sentence(&self, text: &str) {
        assert!(
            !self.succeeded && self.err.contains(text) && self.err.lines().count() == 1,
            "{self:#?}"
        );
    }
}

/// `words` are split at spaces.
pub fn command(account: &Account, words: &str) -> Command {
    let mut command = sealed(env!("CARGO_BIN_EXE_headroom"), &account.url);
    command.args(words.split(' ')).stdin(Stdio::null());
    command
}

pub fn headroom(account: &Account, words: &str) -> Run {
    Run::of(&mut command(account, words))
}

/// The path of a file with this content comes after the words.
pub fn with_file(account: &Account, words: &str, content: impl AsRef<[u8]>) -> Run {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    Run::of(command(account, words).arg(file.path()))
}

#[test]
fn missing_credentials_or_region_and_a_denied_call_each_give_one_sentence() {
    let account = Account::new();
    let without =
        |variable| Run::of(command(&account, "backtest --queue jobs").env_remove(variable));
    without("AWS_ACCESS_KEY_ID").fails_in_one_sentence("no AWS credentials");
    without("AWS_REGION").fails_in_one_sentence("--region");
    headroom(&account, "backtest --queue jobs --profile nope")
        .fails_in_one_sentence("for profile nope");
    account.state().faults.push(("sqs", "", Fault::Denied));
    headroom(&account, "backtest --queue jobs")
        .fails_in_one_sentence("not authorized to perform sqs:GetQueueUrl");
}

#[test]
fn a_missing_file_or_configuration_is_named() {
    let account = Account::new();
    headroom(&account, "plan --config nowhere.yaml")
        .fails_in_one_sentence("cannot read nowhere.yaml");
    headroom(&account, "plan").fails_in_one_sentence("--config FILE");
    headroom(&account, "plan --config-path /empty")
        .fails_in_one_sentence("no parameter under /empty");
}

#[test]
fn a_reader_that_has_gone_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let run = Run::of(command(&Account::new(), "completions bash").stdout(writer));
    assert!(run.succeeded && run.err.is_empty(), "{run:?}");
    let (_, writer) = std::io::pipe().unwrap();
    assert_eq!(
        command(&Account::new(), "plan")
            .stderr(writer)
            .status()
            .unwrap()
            .code(),
        Some(1)
    );
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        headroom(&Account::new(), &format!("completions {shell}"))
            .says("backtest")
            .says("max-wait");
    }
}

#[test]
fn each_commands_help_has_an_example() {
    let account = Account::new();
    let help = headroom(&account, "--help").out;
    let listed = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let names = listed
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next());
    let names: Vec<&str> = names.filter(|name| *name != "help").collect();
    assert!(names.len() >= 14, "{help}");
    for name in names {
        headroom(&account, &format!("{name} --help"))
            .says("Example")
            .says(&format!("headroom {name}"));
    }
}
