//! Reads one entry of `groups`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::entry::{Entry, Parsed, required};
use super::key_types::{Deadline, Flag, Grace, List, Name, choice, key_type, string_schema};
use super::names::ClusterName;
use super::values::{flag, name, one_of};
use crate::units::Seconds;

/// The most paths, processes or units under one key.
const MAX_ITEMS: usize = 20;

/// The signals that a program can catch. KILL and STOP would end or freeze the very work being waited for.
pub const SIGNALS: [&str; 9] = [
    "TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "TSTP", "WINCH", "ALRM",
];

/// How the drainer treats the instances that one hook of one group holds.
#[derive(Clone, Debug, PartialEq)]
pub struct GroupConfig {
    pub group: String,
    pub hook: String,
    pub ecs_cluster: Option<String>,
    pub ignore_tasks: Vec<String>,
    pub host: Option<HostCheck>,
    /// The least time for which an instance is held.
    pub grace: Option<Seconds>,
    /// The longest time for which an instance is held. `None` means just short of the hook's limit.
    pub deadline: Option<Seconds>,
    /// The longest wait for a host that cannot say whether it is busy.
    pub unknown_deadline: Option<Seconds>,
    pub on_deadline: OnDeadline,
    pub dry_run: bool,
    /// What is wrong with the entry. Its instances are then only kept from timing out.
    pub fault: Option<String>,
}

impl GroupConfig {
    /// Returns the settings of a group with no check and no deadline.
    pub fn new(group: String, hook: String) -> Self {
        Self {
            group,
            hook,
            ecs_cluster: None,
            ignore_tasks: Vec::new(),
            host: None,
            grace: None,
            deadline: None,
            unknown_deadline: None,
            on_deadline: OnDeadline::Continue,
            dry_run: false,
            fault: None,
        }
    }

    /// Returns true if an instance is held for as long as a check finds work. A fixed `grace` does not count.
    pub fn waits_for_work(&self) -> bool {
        let checks =
            self.ecs_cluster.is_some() || self.host.as_ref().is_some_and(HostCheck::watches);
        checks && !self.dry_run
    }

    /// Returns true if a worker is told to exit in the middle of a job, so that its shutdown timeout begins to run.
    pub fn terminates_busy_workers(&self) -> bool {
        self.host.as_ref().is_some_and(|host| {
            let terminates = matches!(host.signal, Some("TERM" | "INT")) || !host.units.is_empty();
            terminates && !host.sees_jobs()
        })
    }

    /// Returns settings that only keep this group's hook from timing out, because of `fault`. Returns `None` for a dry
    /// run, which holds nothing.
    pub fn only_holding(&self, fault: &str) -> Option<Self> {
        if self.dry_run {
            return None;
        }
        Some(Self {
            fault: Some(fault.into()),
            ..Self::new(self.group.clone(), self.hook.clone())
        })
    }
}

/// What the probe does on a host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct HostCheck {
    /// The paths of the workers' PID files, which may hold `*`, `?` and `[...]`.
    pub pid_files: Vec<String>,
    pub processes: Vec<String>,
    pub signal: Option<&'static str>,
    /// The PID files of the processes that get the signal, where those are not the watched ones.
    pub signal_pid_files: Vec<String>,
    /// The systemd units to stop, each with its suffix. `NAME@*.service` stands for every instance.
    pub units: Vec<String>,
    /// The files that exist only during a job. No worker is told to stop while there is one.
    pub job_files: Vec<String>,
    /// The processes that run only during a job. No worker is told to stop while there is one.
    pub job_processes: Vec<String>,
}

impl HostCheck {
    /// Returns true if the check can find the host busy.
    pub fn watches(&self) -> bool {
        self.names_worker() || self.sees_jobs()
    }

    /// Returns true if the check names a worker that a signal can go to.
    pub fn names_worker(&self) -> bool {
        !self.pid_files.is_empty() || !self.processes.is_empty() || !self.units.is_empty()
    }

    /// Returns true if the check can tell a worker that has a job from one that merely runs.
    pub fn sees_jobs(&self) -> bool {
        !self.job_files.is_empty() || !self.job_processes.is_empty()
    }

    /// Returns true if the check tells the worker to stop, by a signal or through systemd.
    pub fn stops_worker(&self) -> bool {
        self.signal.is_some() || !self.units.is_empty()
    }

    /// Returns true if the host counts as busy until the signalled process has ended. That is not so for a dispatcher
    /// that is only quieted.
    pub fn follows_signalled(&self) -> bool {
        self.signal_pid_files.is_empty() || matches!(self.signal, Some("TERM" | "INT" | "QUIT"))
    }
}

/// The result with which a hook is completed at a deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum OnDeadline {
    Continue,
    Abandon,
}

key_type!(Hook(String), hook, string_schema());
key_type!(Path(String), path, string_schema());
key_type!(Process(String), process, string_schema());
key_type!(Unit(String), unit, string_schema());
key_type!(Signal(&'static str), signal, json!({ "enum": SIGNALS }));
choice!(
    HookResult(OnDeadline),
    [
        ("continue", OnDeadline::Continue),
        ("abandon", OnDeadline::Abandon)
    ]
);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline, extend("required" = ["group", "hook"]))]
pub struct Keys {
    /// The Auto Scaling group's name.
    group: Option<Name>,
    /// The name of the terminate hook that headroom answers.
    hook: Option<Hook>,
    /// Set the instance to DRAINING in this cluster, and wait until its tasks have stopped.
    ecs_cluster: Option<ClusterName>,
    /// Task families or services not to wait for.
    ignore_tasks: Option<List<Name>>,
    /// Wait while the process of this file lives.
    pid_file: Option<List<Path>>,
    /// Wait while a process of this name lives.
    process: Option<List<Process>>,
    /// A signal that is sent once, so that the worker stops taking work.
    signal: Option<Signal>,
    /// The PID file of the process that gets the signal.
    signal_pid_file: Option<List<Path>>,
    /// Stop this systemd unit, and wait until its processes have ended.
    systemd_unit: Option<List<Unit>>,
    /// A file that exists only during a job. The signal or the stop waits until there is none.
    job_file: Option<List<Path>>,
    /// A process that runs only during a job. The signal or the stop waits until there is none.
    job_process: Option<List<Process>>,
    /// Wait for at least this long.
    grace: Option<Grace>,
    /// Stop waiting after this long.
    deadline: Option<Deadline>,
    /// Stop waiting for a host that has given no answer for this long.
    unknown_deadline: Option<Deadline>,
    /// The hook's result at a deadline.
    on_deadline: Option<HookResult>,
    /// Check and log, but do not heartbeat, drain, signal or complete.
    dry_run: Option<Flag>,
}

/// Returns the strings of an optional list, where `text` unwraps one item.
fn texts<T>(list: Option<List<T>>, text: fn(T) -> String) -> Vec<String> {
    list.into_iter().flat_map(|list| list.0).map(text).collect()
}

pub fn read(value: &Value) -> Result<GroupConfig, String> {
    let (keys, entry) = Entry::read::<Keys>(value, &Value::Null)?;
    let check = HostCheck {
        pid_files: texts(keys.pid_file, |path| path.0),
        processes: texts(keys.process, |name| name.0),
        signal: keys.signal.map(|signal| signal.0),
        signal_pid_files: texts(keys.signal_pid_file, |path| path.0),
        units: texts(keys.systemd_unit, |unit| unit.0),
        job_files: texts(keys.job_file, |path| path.0),
        job_processes: texts(keys.job_process, |name| name.0),
    };
    let group = GroupConfig {
        group: required(keys.group, "group", "the Auto Scaling group's name")?.0,
        hook: required(
            keys.hook,
            "hook",
            "the name of the terminate hook that you added for headroom",
        )?
        .0,
        ecs_cluster: keys.ecs_cluster.map(|cluster| cluster.0),
        ignore_tasks: texts(keys.ignore_tasks, |name| name.0),
        host: validate_host_check(check, &entry)?,
        grace: keys.grace.map(|time| time.0),
        deadline: keys.deadline.map(|time| time.0),
        unknown_deadline: keys.unknown_deadline.map(|time| time.0),
        on_deadline: keys
            .on_deadline
            .map_or(OnDeadline::Continue, |result| result.0),
        dry_run: keys.dry_run.is_some_and(|flag| flag.0),
        fault: None,
    };
    refuse_contradictions(&group, &entry)?;
    Ok(group)
}

/// Fails if the group has no way to tell when an instance is idle, or has a key that could have no effect.
fn refuse_contradictions(group: &GroupConfig, entry: &Entry) -> Result<(), String> {
    let checks_host = group.host.as_ref().is_some_and(|host| host.watches());
    if group.ecs_cluster.is_none() && !checks_host && group.grace.is_none() {
        return Err(
            "nothing says when an instance is idle; add ecs_cluster, pid_file, process or grace, or else systemd_unit, job_file or job_process"
                .into(),
        );
    }
    if group.ecs_cluster.is_none() && !group.ignore_tasks.is_empty() {
        return Err(entry.error("ignore_tasks", "add ecs_cluster, or remove it"));
    }
    if group
        .grace
        .zip(group.deadline)
        .is_some_and(|(grace, deadline)| grace > deadline)
    {
        return Err(entry.error(
            "grace",
            "it would outlast the deadline; shorten it, or raise deadline",
        ));
    }
    Ok(())
}

/// Reads enough of an invalid entry to hold its instances. Returns `None` for a dry run, or if the group or the hook
/// cannot be read either.
pub fn salvage(value: &Value, fault: &str) -> Option<GroupConfig> {
    let mut group = GroupConfig::new(name(&value["group"]).ok()?, hook(&value["hook"]).ok()?);
    group.dry_run = flag(&value["dry_run"]) == Ok(true);
    group.only_holding(fault)
}

/// Checks that the keys about the host fit together. Returns `None` if none of them is set.
fn validate_host_check(mut check: HostCheck, entry: &Entry) -> Result<Option<HostCheck>, String> {
    let lists = [
        ("pid_file", &check.pid_files),
        ("process", &check.processes),
        ("signal_pid_file", &check.signal_pid_files),
        ("systemd_unit", &check.units),
        ("job_file", &check.job_files),
        ("job_process", &check.job_processes),
    ];
    if let Some((key, _)) = lists.iter().find(|(_, list)| list.len() > MAX_ITEMS) {
        return Err(entry.error(key, &format!("list at most {MAX_ITEMS}")));
    }
    match check.signal {
        None if !check.signal_pid_files.is_empty() => {
            return Err(entry.error("signal_pid_file", "add signal, or remove it"));
        }
        Some(_) if !check.names_worker() && check.signal_pid_files.is_empty() => {
            return Err(entry.error(
                "signal",
                "add pid_file, process or signal_pid_file, to say which process gets it",
            ));
        }
        _ if check.signal_pid_files == check.pid_files => check.signal_pid_files.clear(),
        _ => {}
    }
    Ok((check != HostCheck::default()).then_some(check))
}

/// Parses a hook's name, and refuses the hook that ECS itself answers.
pub fn hook(value: &Value) -> Parsed<String> {
    match name(value)? {
        hook if hook == "ecs-managed-draining-termination-hook" => {
            Err("that hook is ECS's own; add one for headroom".into())
        }
        hook => Ok(hook),
    }
}

/// Parses a path on the host. A path that can name no file is refused, because a missing PID file reads as idle.
pub fn path(value: &Value) -> Parsed<String> {
    let Some(path) = name(value).ok().filter(|path| path.starts_with('/')) else {
        return Err("write an absolute path, such as /run/app.pid".into());
    };
    let mut after_braces = path.split('{').skip(1);
    let has_brace_expansion = after_braces.any(|rest| rest.contains(',') || rest.contains(".."));
    if path.contains("**") || has_brace_expansion {
        return Err("only *, ? and [...] are expanded; write a list of paths".into());
    }
    Ok(path)
}

/// Parses a process's name, and refuses what looks like a pattern.
pub fn process(value: &Value) -> Parsed<String> {
    let name = name(value)?;
    if name.contains(['*', '|']) || name.starts_with('^') || name.ends_with('$') {
        return Err("a name is no pattern; write a list of whole names".into());
    }
    Ok(name)
}

/// Parses a systemd unit's name. As for `systemctl`, a name without a suffix is a service's. A target is refused, since
/// it stops before its services do.
pub fn unit(value: &Value) -> Parsed<String> {
    const STOPPABLE: [&str; 4] = ["service", "timer", "socket", "path"];
    const UNSUPPORTED: [&str; 7] = [
        "target",
        "slice",
        "scope",
        "mount",
        "automount",
        "swap",
        "device",
    ];
    const MAX_LENGTH: usize = 200;
    let given = name(value)?;
    let (stem, suffix) = match given.rsplit_once('.') {
        Some((_, suffix)) if UNSUPPORTED.contains(&suffix) => {
            return Err("name a service, timer, socket or path unit".into());
        }
        Some((stem, suffix)) if STOPPABLE.contains(&suffix) => (stem, suffix),
        _ => (given.as_str(), "service"),
    };
    let plain = match stem.strip_suffix("@*") {
        Some(template) if suffix == "service" => template,
        _ => stem,
    };
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || ":_.@\\-".contains(letter);
    let is_valid = (1..=MAX_LENGTH).contains(&plain.len())
        && plain.chars().all(is_allowed)
        && !plain.starts_with(['-', '@'])
        && !plain.ends_with('@');
    if !is_valid {
        return Err(format!(
            "write a unit's name of at most {MAX_LENGTH} characters, such as worker.service, or worker@*.service for every instance"
        ));
    }
    Ok(format!("{stem}.{suffix}"))
}

/// Parses a signal's name, in any case, with or without `SIG`.
pub fn signal(value: &Value) -> Parsed<&'static str> {
    let given = name(value)?.to_uppercase();
    one_of(&SIGNALS.map(|signal| (signal, signal)))(&given.trim_start_matches("SIG").into())
}
