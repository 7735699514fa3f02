//! One YAML text, parsed within limits.

use serde_json::Value;

use super::entry::unknown_key;

const MOST_BYTES: usize = 2 << 20;
const DEEPEST_NESTING: usize = 16;
/// Counted with aliases expanded. Five thousand services with twenty keys each stay under it.
const MOST_NODES: usize = 250_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    /// Where it came from, for messages: a file, a parameter or a variable.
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

/// What stands between two `---` lines.
#[derive(Default)]
pub struct Part {
    pub defaults: Value,
    pub services: Value,
    pub groups: Value,
    pub pools: Value,
    pub brokers: Value,
}

impl Document {
    /// A reader need not take more than this to have a document accepted or refused.
    pub const READ_LIMIT: u64 = MOST_BYTES as u64 + 4;

    pub(super) fn parse(&self) -> Result<Vec<Part>, String> {
        if self.text.len() > MOST_BYTES {
            return Err(format!(
                "the document is larger than {} MiB; split it into several",
                MOST_BYTES >> 20
            ));
        }
        let options = serde_saphyr::options! {
            budget: serde_saphyr::budget! {
                max_depth: DEEPEST_NESTING,
                max_nodes: MOST_NODES,
                max_total_scalar_bytes: 4 * MOST_BYTES,
                // One anchor shared by hundreds of services is ordinary; expansion is limited below.
                enforce_alias_anchor_ratio: false,
            },
            alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MOST_NODES },
            // Names such as `007` and `no` stay as they were written.
            leading_zero_numbers_as_strings: true,
            strict_booleans: true,
            // So that `.inf` costs its entry, not the document.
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

    /// Of a document that cannot be parsed: the words that follow the key `broker` in its list `brokers`.
    pub(super) fn may_define_brokers(&self) -> Vec<String> {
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

    /// Without comments and punctuation.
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

    fn explain(&self, error: &serde_saphyr::Error) -> String {
        if let Some(limit) = limit_passed(error) {
            return with_place(error, &limit);
        }
        let indented_by_tab =
            |line: &str| line.trim_start_matches(' ').starts_with('\t') && !line.trim().is_empty();
        // Text copied from a web page has these, and they look like spaces.
        let spaced_wrongly = |line: &str| {
            line.contains(":\u{a0}") || line.trim_start_matches([' ', '-']).starts_with('\u{a0}')
        };
        let line_that =
            |test: &dyn Fn(&str) -> bool| self.text.lines().position(test).map(|index| index + 1);
        let fault = without_quotations(error);
        match (line_that(&indented_by_tab), line_that(&spaced_wrongly)) {
            (Some(line), _) => {
                format!("line {line} is indented with a tab; YAML needs spaces ({fault})")
            }
            (_, Some(line)) => {
                format!("line {line} has a no-break space; YAML needs ordinary ones ({fault})")
            }
            _ => format!("cannot be read as YAML: {fault}"),
        }
    }
}

/// The parser's errors quote keys, tags and values. So only its fixed sentences are passed on, with the place.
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
    with_place(error, what)
}

/// Returns the limit and the remedy, if the error is about a limit and not about the syntax.
fn limit_passed(error: &serde_saphyr::Error) -> Option<String> {
    use serde_saphyr::budget::BudgetBreach;
    use serde_saphyr::granit_parser::ErrorKind;
    use serde_saphyr::{Error, ExternalMessageSource};
    let too_deep =
        || format!("the nesting is deeper than the limit of {DEEPEST_NESTING} levels; flatten it");
    match error {
        Error::AliasError { error, .. } => limit_passed(error),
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
            "the document passes a limit on size, such as {MOST_NODES} nodes with its aliases expanded; split it into several"
        )),
        _ => None,
    }
}

fn with_place(error: &serde_saphyr::Error, what: &str) -> String {
    match error.location() {
        Some(place) => format!("line {}, column {}: {what}", place.line(), place.column()),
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
