//! The commands that deploy what has been checked.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub const USUAL_STACK: &str = "headroom";
/// The most that a parameter of SSM's standard tier holds, in bytes.
const STANDARD_PARAMETER: u64 = 4096;
/// The most that any SSM parameter holds, in bytes.
pub const LARGEST_PARAMETER: u64 = 8192;

/// The template's list parameters, by name.
pub type Lists = BTreeMap<&'static str, BTreeSet<String>>;

/// Where the commands deploy to.
pub struct Deployment<'a> {
    pub region: &'a str,
    pub profile: Option<String>,
    pub stack: &'a str,
    /// The SSM path of the configuration, with a slash only at its start.
    pub path: String,
    /// The metric namespace, unless it is the template's default.
    pub namespace: Option<&'a str>,
}

impl Deployment<'_> {
    /// Returns the commands that store each file under its name in `names`, and delete the `outdated` parameters.
    pub fn put_parameters(
        &self,
        files: &[PathBuf],
        names: &[String],
        outdated: &[&String],
    ) -> String {
        let mut text = String::new();
        for (file, name) in files.iter().zip(names) {
            text += &format!(
                "aws ssm put-parameter {} --name {} --type String --overwrite --value {}",
                self.account_flags(),
                shell_word(name),
                shell_word(&format!("file://{}", file.display())),
            );
            if file_size(file) > STANDARD_PARAMETER {
                text += " --tier Advanced";
            }
            text.push('\n');
        }
        for name in outdated {
            text += &format!(
                "aws ssm delete-parameter {} --name {}\n",
                self.account_flags(),
                shell_word(name)
            );
        }
        text
    }

    /// Returns the command that deploys the stack with these lists.
    pub fn sam_deploy(&self, lists: &Lists) -> String {
        let mut text = format!(
            "sam deploy {} --stack-name {} --resolve-s3 --capabilities CAPABILITY_IAM --parameter-overrides",
            self.account_flags(),
            shell_word(self.stack),
        );
        let mut overrides = vec![sam_override("ConfigPath", &self.path)];
        overrides.extend(self.namespace.map(|name| sam_override("Namespace", name)));
        for (list, items) in lists {
            let items = Vec::from_iter(items.iter().map(String::as_str));
            overrides.push(sam_override(list, &items.join(",")));
        }
        for parameter in overrides {
            text += &format!(" \\\n  {}", shell_word(&parameter));
        }
        text + "\n"
    }

    /// Returns the command that checks all that is stored under the path.
    pub fn check_stored(&self) -> String {
        let mut text = format!(
            "headroom check {} --config-path {}",
            self.account_flags(),
            shell_word(&self.path),
        );
        if let Some(namespace) = self.namespace {
            text += &format!(" --namespace {}", shell_word(namespace));
        }
        if self.stack != USUAL_STACK {
            let log_group = format!("/aws/lambda/{}-scaler", self.stack);
            text += &format!(" --log-group {}", shell_word(&log_group));
        }
        text + "\n"
    }

    /// Returns the flags that choose the account. The region is always named,
    /// since SAM ignores `AWS_REGION` and could choose another than the AWS CLI.
    fn account_flags(&self) -> String {
        let mut flags = format!("--region {}", shell_word(self.region));
        if let Some(profile) = &self.profile {
            flags += &format!(" --profile {}", shell_word(profile));
        }
        flags
    }
}

/// Returns an SSM parameter in `folder` for each file. No two files share one.
pub fn parameter_names(folder: &str, files: &[PathBuf]) -> Vec<String> {
    let is_refused = |letter: char| !letter.is_ascii_alphanumeric() && !"-_.".contains(letter);
    let mut names = Vec::new();
    for file in files {
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        let mut name = format!("{folder}/{}", stem.replace(is_refused, "-"));
        while names.contains(&name) {
            name.push('_');
        }
        names.push(name);
    }
    names
}

/// Returns the size in bytes, or 0 for a pipe.
pub fn file_size(file: &Path) -> u64 {
    file.metadata().map_or(0, |metadata| metadata.len())
}

/// Returns the patterns by which an IAM policy grants an item of one of the template's lists.
pub fn policy_patterns(list: &str, item: &str) -> Vec<String> {
    // A comma would split the item, SAM cannot pass every backslash, and `${` begins a policy variable.
    // IAM's wildcard for one character stands in for each.
    let item = item.replace([',', '\\'], "?").replace("${", "?{");
    if list != "SecretArns" {
        return vec![item];
    }
    match item.split(':').collect::<Vec<_>>()[..] {
        // A call may leave out the six random characters that end a secret's ARN, but a policy may not.
        ["arn", _, "secretsmanager", ..] => {
            let mut patterns = vec![format!("{item}-??????")];
            // `jobs-broker` can be a name, or the name `jobs` with its suffix.
            if item.rsplit_once('-').is_some_and(|(_, end)| end.len() == 6) {
                patterns.push(item);
            }
            patterns
        }
        // A parameter's version or label is no part of its ARN.
        [
            "arn",
            partition,
            "ssm",
            region,
            account,
            parameter,
            _selector,
        ] => {
            vec![format!(
                "arn:{partition}:ssm:{region}:{account}:{parameter}"
            )]
        }
        _ => vec![item],
    }
}

/// Returns one of SAM's parameter overrides.
///
/// SAM parses an override again after the shell, and ends its value at a space or a quote unless it has quotes of its own.
fn sam_override(name: &str, value: &str) -> String {
    if value.contains([' ', '"', '\'']) {
        format!("{name}=\"{}\"", value.replace('"', "\\\""))
    } else {
        format!("{name}={value}")
    }
}

/// Quotes a word for a POSIX shell, if it needs that.
fn shell_word(word: &str) -> String {
    let is_plain = word
        .chars()
        .all(|letter| letter.is_ascii_alphanumeric() || "-_./:=,".contains(letter));
    if is_plain {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_file_overwrites_another() {
        assert_eq!(
            parameter_names(
                "/headroom",
                &["a/my team.yaml".into(), "b/my team.yaml".into()]
            ),
            ["/headroom/my-team", "/headroom/my-team_"]
        );
    }

    #[test]
    fn a_secret_is_granted_by_the_arn_that_iam_sees() {
        let arn = |name| format!("arn:aws:secretsmanager:eu-west-1:123456789012:secret:{name}");
        let patterns = |arn: &str| policy_patterns("SecretArns", arn);
        assert_eq!(patterns(&arn("prod/jobs")), [arn("prod/jobs-??????")]);
        assert_eq!(
            patterns(&arn("jobs-broker")),
            [arn("jobs-broker-??????"), arn("jobs-broker")]
        );
        assert_eq!(
            patterns("arn:*:ssm:*:*:parameter/prod/jobs:3"),
            ["arn:*:ssm:*:*:parameter/prod/jobs"]
        );
    }
}
