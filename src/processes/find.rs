//! Processes by PID file, by name and by descent.

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal, kill_process};

/// A process that started this many seconds after its PID file was written has only inherited the PID.
const REUSED_AFTER: i64 = 30;
/// The kernel keeps only so many characters of a name.
const SHORT_NAME: usize = 15;
const INTERPRETERS: [&str; 15] = [
    "sh", "ash", "dash", "bash", "ksh", "zsh", "busybox", "node", "nodejs", "deno", "bun", "java",
    "dotnet", "mono", "Rscript",
];
const VERSIONED_INTERPRETERS: [&str; 6] = ["python", "pypy", "perl", "ruby", "php", "lua"];

#[derive(Clone, Copy, Debug, Eq)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    /// Its start, which tells it from a later one with the same PID.
    pub ticks: u64,
}

/// A process stays itself when it is adopted, or changes its group.
impl PartialEq for Process {
    fn eq(&self, other: &Self) -> bool {
        (self.pid, self.ticks) == (other.pid, other.ticks)
    }
}

impl std::hash::Hash for Process {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (self.pid, self.ticks).hash(state);
    }
}

impl Process {
    /// `None` for one that has ended. A main thread that has ended shows as a zombie while the others work on.
    pub fn new(pid: i32) -> Option<Self> {
        let stat = procfs::process::Process::new(pid)
            .and_then(|process| process.stat())
            .ok()?;
        let process = Self {
            pid,
            parent: stat.ppid,
            ticks: stat.starttime,
        };
        (!"ZX".contains(stat.state) || stat.num_threads > 1).then_some(process)
    }

    /// One that has ended meanwhile is no failure.
    pub fn send(&self, signal: Signal) -> std::io::Result<()> {
        match Pid::from_raw(self.pid).map(|pid| kill_process(pid, signal)) {
            Some(Err(error)) if error != rustix::io::Errno::SRCH => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn goes_by(&self, name: &str) -> Option<bool> {
        let read = |file: &str| {
            std::fs::read(format!("/proc/{}/{file}", self.pid))
                .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        };
        let (comm, command_line) = (read("comm").ok()?, read("cmdline").ok()?);
        let (comm, program) = (comm.strip_suffix('\n')?, command_line.split('\0').next()?);
        let is_it = |path: &str| {
            path.strip_suffix(name)
                .is_some_and(|folder| folder.is_empty() || folder.ends_with('/'))
        };
        // A program that rewrites its title begins it with its name, and perhaps its version.
        let is_version = |rest: &str| {
            rest.starts_with(|first: char| first.is_ascii_digit())
                && rest.contains('.')
                && rest.contains(':')
        };
        let title = program
            .strip_prefix('[')
            .unwrap_or(program)
            .strip_prefix(name);
        let titled = title.is_some_and(|rest| {
            rest.starts_with([' ', ':', ']']) || rest.strip_prefix('-').is_some_and(is_version)
        });
        let (cut_short, file) = (
            comm.len() == SHORT_NAME && name.starts_with(comm),
            program.rsplit('/').next()?,
        );
        let interprets = INTERPRETERS.contains(&file)
            || VERSIONED_INTERPRETERS
                .iter()
                .any(|stem| file.starts_with(stem));
        let executable =
            || std::fs::read_link(format!("/proc/{}/exe", self.pid)).unwrap_or_default();
        Some(
            comm == name
                || is_it(program)
                || titled
                || (cut_short
                    && is_it(
                        executable()
                            .to_string_lossy()
                            .trim_end_matches(" (deleted)"),
                    ))
                || ((cut_short || interprets) && command_line.split('\0').any(is_it)),
        )
    }
}

/// Whether `/proc` shows every process under the PID that signals use. Otherwise, finding none proves nothing.
pub fn readable() -> Result<(), String> {
    let is_ours =
        procfs::process::Process::myself().is_ok_and(|own| own.pid as u32 == std::process::id());
    match is_ours && Process::new(1).is_some() {
        true => Ok(()),
        false => Err("/proc cannot be read, or hides other processes".into()),
    }
}

/// All but this one.
pub fn living() -> Vec<Process> {
    let pids = procfs::process::all_processes()
        .into_iter()
        .flatten()
        .flatten()
        .map(|process| process.pid);
    pids.filter(|&pid| pid as u32 != std::process::id())
        .filter_map(Process::new)
        .collect()
}

pub fn named(names: &[String]) -> Vec<Process> {
    let candidates = if names.is_empty() {
        Vec::new()
    } else {
        living()
    };
    candidates
        .into_iter()
        .filter(|process| names.iter().any(|name| process.goes_by(name) == Some(true)))
        .collect()
}

/// The live processes of the files that the paths name, as they stand or as patterns; and why a file is unclear.
pub fn owners(paths: &[String]) -> (Vec<Process>, Option<String>) {
    let matches = |path: &String| {
        glob::glob(path)
            .into_iter()
            .flatten()
            .flatten()
            .chain([PathBuf::from(path)])
    };
    let mut owners = Vec::new();
    let mut doubt = paths
        .iter()
        .any(|path| !has_folder(path))
        .then(|| "the folder of a PID file does not exist, so its path may be mistyped".to_owned());
    for file in paths.iter().flat_map(matches) {
        match owner(&file) {
            Ok(owner) => owners.extend(owner),
            Err(why) => doubt = Some(why.to_owned()),
        }
    }
    (owners, doubt)
}

/// Whether each folder that the path spells out exists. A pattern may match nothing.
fn has_folder(path: &str) -> bool {
    let exists = |folder: &str| {
        let mut matches = glob::glob(folder).into_iter().flatten().flatten();
        Path::new(folder).is_dir() || matches.any(|found| found.is_dir())
    };
    let folders = path.match_indices('/').map(|(end, _)| &path[..end]);
    let missing = folders
        .filter(|folder| !folder.is_empty())
        .find(|folder| !exists(folder));
    let name = missing.and_then(|folder| folder.rsplit('/').next());
    name.is_none_or(|name| name.contains(['*', '?', '[']))
}

fn owner(file: &Path) -> Result<Option<Process>, &'static str> {
    const UNCLEAR: &str = "the PID file is empty or does not begin with the PID of an application";
    let facts = match file.metadata() {
        Err(_) if file.is_symlink() => return Err("the PID file is a link to nothing"),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        facts => facts.ok().filter(|facts| facts.is_file()).ok_or(UNCLEAR)?,
    };
    let mut bytes = Vec::new();
    std::fs::File::open(file)
        .and_then(|file| file.take(256).read_to_end(&mut bytes))
        .map_err(|_| "the PID file cannot be read")?;
    // Without these, digits read the same in UTF-16 and after a byte order mark.
    bytes.retain(|byte| ![0, 0xEF, 0xBB, 0xBF].contains(byte));
    let text = String::from_utf8_lossy(&bytes);
    let mut words = text.split_whitespace();
    let digits = words
        .next()
        .filter(|word| word.bytes().all(|byte| byte.is_ascii_digit()));
    let pid = digits
        .and_then(|digits| digits.parse().ok())
        .filter(|pid| (2..10_000_000).contains(pid))
        .ok_or(UNCLEAR)?;
    let started = |process: &Process| {
        (procfs::boot_time_secs().unwrap_or(0) + process.ticks / procfs::ticks_per_second()) as i64
    };
    match Process::new(pid).filter(|process| started(process) <= facts.mtime() + REUSED_AFTER) {
        None if words.next().is_some() => Err("the PID file holds more than one PID"),
        owner => Ok(owner),
    }
}
