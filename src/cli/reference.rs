//! Writes the manual's reference of the commands from their help. `UPDATE=1 cargo test generated` stores it.

use clap::{Arg, Command, CommandFactory};

use super::Cli;

/// A flag that at least this many commands share is described once, at the end of the page.
const SHARED_BY: usize = 2;
const INTRODUCTION: &str = "# Commands

This page is generated from `headroom --help`. Every command takes `--json`, which prints JSON for programs.
[The agent](../how-to/agent.md) has commands of its own.
";
const TABLE_HEAD: &str = "| Argument | Meaning |\n|---|---|\n";

/// Returns the argument's row of a table.
fn row(argument: &Arg) -> String {
    let help = argument.get_help().map(ToString::to_string);
    let mut meaning = help.unwrap_or_default();
    if argument.get_action().takes_values() {
        if let Some(default) = argument.get_default_values().first() {
            meaning += &format!(" [default: {}]", default.display());
        }
        let choices = argument.get_possible_values();
        let choices: Vec<&str> = choices.iter().map(|choice| choice.get_name()).collect();
        if !choices.is_empty() {
            meaning += &format!(" [one of: {}]", choices.join(", "));
        }
    }
    let meaning = meaning.trim().replace('\n', " ").replace('|', "\\|");
    let name = argument.to_string().replace('|', "\\|");
    format!("| `{name}` | {meaning} |\n")
}

/// Returns the arguments that a command's section names.
fn arguments(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|argument| {
        !argument.is_hide_set() && !argument.is_global_set() && argument.get_id() != "help"
    })
}

/// Returns the rows of the flags that several commands share, in the order in which the commands have them.
fn shared_rows(commands: &[&Command]) -> Vec<String> {
    let rows: Vec<String> = commands
        .iter()
        .flat_map(|command| arguments(command))
        .filter(|argument| !argument.is_positional())
        .map(row)
        .collect();
    let mut shared = Vec::new();
    for row in &rows {
        let users = rows.iter().filter(|other| *other == row).count();
        if users >= SHARED_BY && !shared.contains(row) {
            shared.push(row.clone());
        }
    }
    // Two shared flags of one name could not be told apart in one table, so each stays with its commands.
    let name = |row: &str| row.split([' ', '`']).nth(2).map(String::from);
    let names: Vec<_> = shared.iter().map(|row| name(row)).collect();
    shared.retain(|row| names.iter().filter(|other| **other == name(row)).count() == 1);
    shared
}

fn section(command: &Command, shared_rows: &[String]) -> String {
    let mut section = format!(
        "\n## `{}`\n\n{}.\n\n```text\n{}\n\n{}\n```\n",
        command.get_name(),
        command.get_about().unwrap(),
        command.clone().render_usage(),
        command.get_after_help().unwrap()
    );
    let mut rows = String::new();
    let mut shared_flags = Vec::new();
    for argument in arguments(command) {
        match argument.get_long() {
            Some(flag) if shared_rows.contains(&row(argument)) => {
                shared_flags.push(format!("`--{flag}`"));
            }
            _ => rows += &row(argument),
        }
    }
    if !rows.is_empty() {
        section += &format!("\n{TABLE_HEAD}{rows}");
    }
    if !shared_flags.is_empty() {
        let flags = shared_flags.join(", ");
        section += &format!("\nIt takes these [shared flags](#shared-flags): {flags}.\n");
    }
    section
}

#[test]
fn the_generated_reference_is_of_todays_commands() {
    let mut program = Cli::command();
    program.build();
    let commands: Vec<&Command> = program
        .get_subcommands()
        .filter(|command| !command.is_hide_set() && command.get_name() != "help")
        .collect();
    let shared_rows = shared_rows(&commands);
    let mut page = String::from(INTRODUCTION);
    for command in commands {
        page += &section(command, &shared_rows);
    }
    page += &format!("\n## Shared flags\n\n{TABLE_HEAD}{}", shared_rows.concat());
    crate::manual::assert_generated("docs/reference/commands.md", &page);
}
