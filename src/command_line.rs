//! The flags of a worker, read from a command line or a script that starts it.

/// A kind of worker that gives up on its jobs some time after TERM.
pub struct Framework {
    pub programs: &'static [&'static str],
    /// Its timeout in seconds, unless a flag or its configuration file sets one.
    pub usual_timeout: u32,
}

pub const SIDEKIQ: Framework = Framework {
    programs: &["sidekiq", "sidekiqswarm"],
    usual_timeout: 25,
};
pub const SHORYUKEN: Framework = Framework {
    programs: &["shoryuken"],
    usual_timeout: 8,
};

impl Framework {
    /// Returns an item for each command in the script that runs this worker: its timeout as written, if it has one.
    /// Flags before the worker's name are another program's.
    pub fn timeout_flags(&self, script: &str) -> Vec<Option<String>> {
        let of_command = |command: &str| {
            let words =
                command.split(|letter: char| letter.is_whitespace() || "=\"'".contains(letter));
            let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
            let arguments = arguments_of(self.programs, &words)?;
            Some(
                values(&arguments, &["-t", "--timeout"])
                    .pop()
                    .map(String::from),
            )
        };
        let joined = script.replace("\\\n", " ");
        joined
            .split(['\n', ';', '&', '|'])
            .filter_map(of_command)
            .collect()
    }
}

/// Returns the words after the first of `programs`, up to the end of its command in a shell's line.
pub fn arguments_of<'a>(programs: &[&str], words: &'a [impl AsRef<str>]) -> Option<Vec<&'a str>> {
    let words = words
        .iter()
        .map(|word| word.as_ref().trim_matches(['"', '\'']));
    let mut rest =
        words.skip_while(|word| !programs.contains(&word.rsplit('/').next().unwrap_or_default()));
    rest.next()?;
    let mut arguments = Vec::new();
    for word in rest {
        let before = word.split(['&', '|', ';']).next().unwrap_or_default();
        arguments.push(before);
        if before.len() < word.len() {
            break;
        }
    }
    Some(arguments)
}

/// Returns the values of these flags, as in `-q mail`, `-qmail` and `--queue=mail`.
pub fn values<'a>(words: &[&'a str], flags: &[&str]) -> Vec<&'a str> {
    let value = |index: usize, flag: &str| match words[index].strip_prefix(flag)? {
        "" => words.get(index + 1).copied(),
        rest => rest.strip_prefix('=').or((flag.len() == 2).then_some(rest)),
    };
    let all = (0..words.len()).filter_map(|index| flags.iter().find_map(|flag| value(index, flag)));
    all.map(|value| value.trim_matches(['"', '\''])).collect()
}
