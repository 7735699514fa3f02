//! Parses one YAML document within limits, with errors that quote nothing from it.

use serde_json::Value;

use super::entry::unknown_key;

const MAX_BYTES: usize = 2 << 20;
const MAX_DEPTH: usize = 16;
/// The most nodes, counted with aliases expanded. Five thousand services with twenty keys each stay under it.
const MAX_NODES: usize = 250_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    /// The file, parameter or variable that the document came from, for messages.
    pub name: String,
    pub text: String,
    pub author: Author,
}

/// Who can have written a document, which decides whether it may say where a secret goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Author {
    /// Whoever deployed the function or runs the command, and so chose the secrets that it can read.
    Deployer,
    /// Anyone else who may write a parameter.
    Team,
}

impl Author {
    /// Returns the author of the parameter `name`, which was found under `path`.
    ///
    /// Only `/NAME/brokers/` is the deployer's. A deeper path does not count, because a command that is given
    /// a team's folder as its path would otherwise trust that team's own `brokers/`.
    pub fn of_parameter(path: &str, name: &str) -> Self {
        let deployment = path.trim_matches('/');
        if !deployment.contains('/') && name.starts_with(&format!("/{deployment}/brokers/")) {
            Self::Deployer
        } else {
            Self::Team
        }
    }
}

/// One part of a document, where `---` lines divide the parts.
#[derive(Default)]
pub struct Part {
    pub defaults: Value,
    pub services: Value,
    pub groups: Value,
    pub pools: Value,
    pub brokers: Value,
}

impl Document {
    /// The bytes of a document that are enough to accept or refuse it, so that no caller need read more.
    pub const READ_LIMIT: u64 = MAX_BYTES as u64 + 4;

    pub(super) fn parse(&self) -> Result<Vec<Part>, String> {
        if self.text.len() > MAX_BYTES {
            return Err(format!(
                "the document is larger than {} MiB; split it into several",
                MAX_BYTES >> 20
            ));
        }
        let options = serde_saphyr::options! {
            budget: serde_saphyr::budget! {
                max_depth: MAX_DEPTH,
                max_nodes: MAX_NODES,
                max_total_scalar_bytes: 4 * MAX_BYTES,
                // One anchor shared by hundreds of services is ordinary; expansion is limited below.
                enforce_alias_anchor_ratio: false,
            },
            alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_NODES },
            // Names such as `007` and `no` stay as they were written.
            leading_zero_numbers_as_strings: true,
            strict_booleans: true,
            // A value such as `.inf` then spoils only its entry, and not the whole document.
            non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
            with_snippet: false,
        };
        let parts: Vec<Value> = serde_saphyr::from_str_multiple_with_options(&self.text, options)
            .map_err(|error| self.explain(&error))?;
        if parts.is_empty() {
            return Err(
                "the document is empty; list `services:` or `groups:` in it, or delete it".into(),
            );
        }
        parts.into_iter().map(Part::new).collect()
    }

    /// Returns the words that follow the key `broker` in the list `brokers`, for a document that cannot be parsed.
    pub(super) fn possible_broker_names(&self) -> Vec<String> {
        let words = self.words();
        let mut in_brokers = false;
        let mut names = Vec::new();
        for pair in words.windows(2) {
            match pair[0] {
                "brokers" => in_brokers = true,
                "defaults" | "services" | "groups" | "pools" => in_brokers = false,
                "broker" if in_brokers => names.push(pair[1].to_owned()),
                _ => {}
            }
        }
        names
    }

    /// Returns the document's words, without comments and punctuation.
    pub(super) fn words(&self) -> Vec<&str> {
        let lines = self
            .text
            .lines()
            .filter(|line| !line.trim_start().starts_with('#'));
        let code = lines.map(|line| line.split(" #").next().unwrap_or(line));
        let is_punctuation =
            |character: char| character.is_whitespace() || ":,[]{}\"'".contains(character);
        let words = code.flat_map(|line| line.split(is_punctuation));
        words.filter(|word| !word.is_empty()).collect()
    }

    /// Turns the parser's error into a message that names the likely cause.
    fn explain(&self, error: &serde_saphyr::Error) -> String {
        if let Some(limit) = exceeded_limit(error) {
            return with_position(error, &limit);
        }
        let indented_by_tab =
            |line: &str| line.trim_start_matches(' ').starts_with('\t') && !line.trim().is_empty();
        // Text copied from a web page has no-break spaces, which look like ordinary ones.
        let has_no_break_space = |line: &str| {
            line.contains(":\u{a0}") || line.trim_start_matches([' ', '-']).starts_with('\u{a0}')
        };
        let fault = without_quotations(error);
        if let Some(line) = self.first_line_where(indented_by_tab) {
            format!("line {line} is indented with a tab; YAML needs spaces ({fault})")
        } else if let Some(line) = self.first_line_where(has_no_break_space) {
            format!("line {line} has a no-break space; YAML needs ordinary ones ({fault})")
        } else {
            format!("cannot be read as YAML: {fault}")
        }
    }

    /// Returns the number, counted from 1, of the first line that passes `test`.
    fn first_line_where(&self, test: impl Fn(&str) -> bool) -> Option<usize> {
        self.text.lines().position(test).map(|index| index + 1)
    }
}

/// Returns a fixed sentence and the position for an error. The parser's messages quote keys, tags and values, any of
/// which may be a password.
fn without_quotations(error: &serde_saphyr::Error) -> String {
    use serde_saphyr::Error;
    let what = match error {
        Error::DuplicateMappingKey { .. } => "a key is there twice",
        Error::UnknownAnchor { .. } => {
            "an alias has no anchor; put quotes around a value that begins with *"
        }
        Error::AliasError { .. } => "an alias is at fault",
        _ => "check the indentation, the brackets and the quotes",
    };
    with_position(error, what)
}

/// Returns the limit and the remedy, if the error is about a limit and not about the syntax.
fn exceeded_limit(error: &serde_saphyr::Error) -> Option<String> {
    use serde_saphyr::budget::BudgetBreach;
    use serde_saphyr::granit_parser::ErrorKind;
    use serde_saphyr::{Error, ExternalMessageSource};
    let too_deep =
        || format!("the nesting is deeper than the limit of {MAX_DEPTH} levels; flatten it");
    match error {
        Error::AliasError { error, .. } => exceeded_limit(error),
        Error::Budget {
            breach: BudgetBreach::Depth { .. },
            ..
        }
        | Error::AliasReplayStackDepthExceeded { .. } => Some(too_deep()),
        // The scanner reads ahead through brackets, and so can meet its own limit before the budget's.
        Error::ExternalMessage { source, .. } => match &**source {
            ExternalMessageSource::Parser(scan)
                if matches!(scan.kind(), ErrorKind::RecursionLimitExceeded) =>
            {
                Some(too_deep())
            }
            _ => None,
        },
        Error::Budget { .. }
        | Error::AliasReplayLimitExceeded { .. }
        | Error::AliasExpansionLimitExceeded { .. } => Some(format!(
            "the document passes a limit on size, such as {MAX_NODES} nodes with its aliases expanded; split it into several"
        )),
        _ => None,
    }
}

/// Puts the error's line and column before `what`, if they are known.
fn with_position(error: &serde_saphyr::Error, what: &str) -> String {
    match error.location() {
        Some(position) => format!(
            "line {}, column {}: {what}",
            position.line(),
            position.column()
        ),
        None => what.into(),
    }
}

impl Part {
    fn new(value: Value) -> Result<Self, String> {
        let Value::Object(keys) = value else {
            return Err("the document is not a map; begin it with `services:` or `groups:`".into());
        };
        let mut part = Self::default();
        for (key, value) in keys {
            match key.as_str() {
                "defaults" => part.defaults = value,
                "services" => part.services = value,
                "groups" => part.groups = value,
                "pools" => part.pools = value,
                "brokers" => part.brokers = value,
                _ if key.starts_with("x-") => {}
                _ => {
                    let fault = unknown_key(
                        &key,
                        &value,
                        &["defaults", "services", "groups", "pools", "brokers"],
                    );
                    return Err(format!(
                        "at the top, {fault} (a key that begins with x- may hold anchors)"
                    ));
                }
            }
        }
        Ok(part)
    }
}
