//! Finds processes by their PID files.
//!
//! A missing file means that there is no process. So whatever may be a mistake, such as a missing folder or a file
//! without a PID, is reported as a problem, which keeps the host from counting as idle.

use std::io::{ErrorKind, Read};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::process::Process;

/// A process that started more than this many seconds after its PID file was written has only reused the PID.
const REUSED_AFTER: i64 = 30;
/// Only this many bytes of a PID file are read.
const LONGEST_FILE: u64 = 256;
/// The PIDs that an application may have. PID 1 is the host's init.
const APPLICATION_PIDS: Range<i32> = 2..10_000_000;
/// A byte order mark and the zeros of UTF-16. Without these bytes, digits read the same in either encoding.
const ENCODING_BYTES: [u8; 4] = [0, 0xEF, 0xBB, 0xBF];
const NO_PID: &str = "the PID file is empty or does not begin with the PID of an application";

/// What a list of PID files says.
#[derive(Default)]
pub struct PidFiles {
    /// The living processes that the files name.
    pub processes: Vec<Process>,
    /// Why a process may be missing from `processes`.
    pub problem: Option<&'static str>,
}

/// Reads the PID files at these paths. Each path is tried both as a pattern and as it stands.
pub fn read(paths: &[String]) -> PidFiles {
    let mut files = PidFiles::default();
    if paths.iter().any(|path| lacks_folder(path)) {
        files.problem =
            Some("the folder of a PID file does not exist, so its path may be mistyped");
    }
    for file in paths.iter().flat_map(|path| expand(path)) {
        match read_file(&file) {
            Ok(process) => files.processes.extend(process),
            Err(problem) => files.problem = Some(problem),
        }
    }
    files
}

/// Returns the paths that match the pattern, and then the pattern itself, since a real name may hold `*` or `[`.
fn expand(pattern: &str) -> Vec<PathBuf> {
    let mut paths = match glob::glob(pattern) {
        Ok(matches) => matches.filter_map(Result::ok).collect(),
        Err(_) => Vec::new(),
    };
    paths.push(pattern.into());
    paths
}

/// Returns true if a folder that the path spells out does not exist. A pattern that matches no folder is no mistake.
fn lacks_folder(path: &str) -> bool {
    let first_missing = path
        .match_indices('/')
        .map(|(end, _)| &path[..end])
        .filter(|folder| !folder.is_empty())
        .find(|folder| !expand(folder).iter().any(|path| path.is_dir()));
    first_missing.is_some_and(|folder| {
        let name = folder.rsplit('/').next().unwrap_or_default();
        !name.contains(['*', '?', '['])
    })
}

/// Returns the living process that a PID file names, `None` if the file or its process is gone, or what is wrong.
fn read_file(path: &Path) -> Result<Option<Process>, &'static str> {
    let written_at = match path.metadata() {
        Ok(metadata) if metadata.is_file() => metadata.mtime(),
        Err(_) if path.is_symlink() => return Err("the PID file is a link to nothing"),
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        _ => return Err(NO_PID),
    };
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(LONGEST_FILE).read_to_end(&mut bytes))
        .map_err(|_| "the PID file cannot be read")?;
    bytes.retain(|byte| !ENCODING_BYTES.contains(byte));
    let text = String::from_utf8_lossy(&bytes);
    let mut words = text.split_whitespace();
    let pid = words.next().and_then(parse_pid).ok_or(NO_PID)?;
    let process =
        Process::find(pid).filter(|process| process.started_at() <= written_at + REUSED_AFTER);
    if process.is_none() && words.next().is_some() {
        return Err("the PID file holds more than one PID");
    }
    Ok(process)
}

/// Parses a word of digits alone that may be an application's PID.
fn parse_pid(word: &str) -> Option<i32> {
    if !word.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    word.parse()
        .ok()
        .filter(|pid| APPLICATION_PIDS.contains(pid))
}
