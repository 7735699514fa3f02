//! One entry of `groups`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::entry::{Entry, Parsed, required};
use super::kinds::{Deadline, Flag, Grace, List, Name, choice, kind, text};
use super::names::ClusterName;
use super::values::{flag, name, one_of};
use crate::units::Seconds;

const MOST_ITEMS: usize = 20;

/// Those that a program can catch. KILL and STOP would end or freeze the very work being waited for.
pub const SIGNALS: [&str; 9] = [
    "TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "TSTP", "WINCH", "ALRM",
];

#[derive(Clone, Debug, PartialEq)]
pub struct GroupConfig {
    pub group: String,
    pub hook: String,
    pub ecs_cluster: Option<String>,
    pub ignore_tasks: Vec<String>,
    pub host: Option<HostCheck>,
    pub grace: Option<Seconds>,
    /// `None` is just short of the hook's limit.
    pub deadline: Option<Seconds>,
    /// For a host that cannot say whether it is busy.
    pub unknown_deadline: Option<Seconds>,
    pub on_deadline: OnDeadline,
    pub dry_run: bool,
    /// What is wrong with the entry. Its instances are then only kept from timing out.
    pub fault: Option<String>,
}

impl GroupConfig {
    /// With no check and no limit.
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

    /// Whether it holds an instance for as long as a check finds work. A fixed `grace` does not.
    pub fn waits_for_work(&self) -> bool {
        let checks =
            self.ecs_cluster.is_some() || self.host.as_ref().is_some_and(HostCheck::watches);
        checks && !self.dry_run
    }

    /// Whether a worker is told to exit in the middle of a job, so that its own timeout begins to run.
    pub fn terminates_busy_workers(&self) -> bool {
        self.host.as_ref().is_some_and(|host| {
            let terminates = matches!(host.signal, Some("TERM" | "INT")) || !host.units.is_empty();
            terminates && !host.sees_jobs()
        })
    }

    /// `None` for a dry run, which holds nothing.
    pub fn only_holding(&self, fault: &str) -> Option<Self> {
        (!self.dry_run).then(|| Self {
            fault: Some(fault.into()),
            ..Self::new(self.group.clone(), self.hook.clone())
        })
    }
}

/// What the probe does on a host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct HostCheck {
    /// Paths, which may hold `*`, `?` and `[...]`.
    pub pid_files: Vec<String>,
    pub processes: Vec<String>,
    pub signal: Option<&'static str>,
    /// Of the processes that get the signal, where those are not the watched ones.
    pub signal_pid_files: Vec<String>,
    /// systemd units to stop, each with its suffix. `NAME@*.service` stands for every instance.
    pub units: Vec<String>,
    /// Paths and process names that show a job in progress. No worker is told to stop while there is one.
    pub job_files: Vec<String>,
    pub job_processes: Vec<String>,
}

impl HostCheck {
    pub fn watches(&self) -> bool {
        self.names_worker() || self.sees_jobs()
    }

    /// Whether it names a worker that a signal can go to.
    pub fn names_worker(&self) -> bool {
        !self.pid_files.is_empty() || !self.processes.is_empty() || !self.units.is_empty()
    }

    pub fn sees_jobs(&self) -> bool {
        !self.job_files.is_empty() || !self.job_processes.is_empty()
    }

    pub fn stops_worker(&self) -> bool {
        self.signal.is_some() || !self.units.is_empty()
    }

    /// The host is busy until what was signalled has ended, unless that is a dispatcher which is only told to rest.
    pub fn follows_signalled(&self) -> bool {
        self.signal_pid_files.is_empty() || matches!(self.signal, Some("TERM" | "INT" | "QUIT"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum OnDeadline {
    Continue,
    Abandon,
}

kind!(Hook(String), hook, text());
kind!(Path(String), path, text());
kind!(Process(String), process, text());
kind!(Unit(String), unit, text());
kind!(Signal(&'static str), signal, json!({ "enum": SIGNALS }));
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
        host: host_check(check, &entry)?,
        grace: keys.grace.map(|time| time.0),
        deadline: keys.deadline.map(|time| time.0),
        unknown_deadline: keys.unknown_deadline.map(|time| time.0),
        on_deadline: keys
            .on_deadline
            .map_or(OnDeadline::Continue, |result| result.0),
        dry_run: keys.dry_run.is_some_and(|flag| flag.0),
        fault: None,
    };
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
    Ok(group)
}

/// Of an entry that cannot be read as a whole: as much as it takes to hold its instances.
pub fn salvage(value: &Value, fault: &str) -> Option<GroupConfig> {
    let named = GroupConfig::new(name(&value["group"]).ok()?, hook(&value["hook"]).ok()?);
    GroupConfig {
        dry_run: flag(&value["dry_run"]) == Ok(true),
        ..named
    }
    .only_holding(fault)
}

fn host_check(mut check: HostCheck, entry: &Entry) -> Result<Option<HostCheck>, String> {
    let lists = [
        ("pid_file", &check.pid_files),
        ("process", &check.processes),
        ("signal_pid_file", &check.signal_pid_files),
        ("systemd_unit", &check.units),
        ("job_file", &check.job_files),
        ("job_process", &check.job_processes),
    ];
    if let Some((key, _)) = lists.iter().find(|(_, list)| list.len() > MOST_ITEMS) {
        return Err(entry.error(key, &format!("list at most {MOST_ITEMS}")));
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

pub fn hook(value: &Value) -> Parsed<String> {
    match name(value)? {
        hook if hook == "ecs-managed-draining-termination-hook" => {
            Err("that hook is ECS's own; add one for headroom".into())
        }
        hook => Ok(hook),
    }
}

/// A path that can name no file on the host is refused, because a missing PID file reads as idle.
pub fn path(value: &Value) -> Parsed<String> {
    match name(value).ok().filter(|path| path.starts_with('/')) {
        None => Err("write an absolute path, such as /run/app.pid".into()),
        Some(path)
            if path.contains("**")
                || path
                    .split('{')
                    .skip(1)
                    .any(|rest| rest.contains(',') || rest.contains("..")) =>
        {
            Err("only *, ? and [...] are expanded; write a list of paths".into())
        }
        Some(path) => Ok(path),
    }
}

pub fn process(value: &Value) -> Parsed<String> {
    let is_pattern =
        |name: &String| name.contains(['*', '|']) || name.starts_with('^') || name.ends_with('$');
    Some(name(value)?)
        .filter(|name| !is_pattern(name))
        .ok_or_else(|| "a name is no pattern; write a list of whole names".into())
}

/// As for `systemctl`, a name without a suffix is a service's. A target is refused, since it stops before its services do.
pub fn unit(value: &Value) -> Parsed<String> {
    const STOPPABLE: [&str; 4] = ["service", "timer", "socket", "path"];
    const OTHERS: [&str; 7] = [
        "target",
        "slice",
        "scope",
        "mount",
        "automount",
        "swap",
        "device",
    ];
    const LONGEST: usize = 200;
    let given = name(value)?;
    let (stem, suffix) = match given.rsplit_once('.') {
        Some((_, suffix)) if OTHERS.contains(&suffix) => {
            return Err("name a service, timer, socket or path unit".into());
        }
        Some((stem, suffix)) if STOPPABLE.contains(&suffix) => (stem, suffix),
        _ => (given.as_str(), "service"),
    };
    let plain = stem
        .strip_suffix("@*")
        .filter(|_| suffix == "service")
        .unwrap_or(stem);
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || ":_.@\\-".contains(letter);
    let is_valid = (1..=LONGEST).contains(&plain.len())
        && plain.chars().all(is_allowed)
        && !plain.starts_with(['-', '@'])
        && !plain.ends_with('@');
    if !is_valid {
        return Err(format!(
            "write a unit's name of at most {LONGEST} characters, such as worker.service, or worker@*.service for every instance"
        ));
    }
    Ok(format!("{stem}.{suffix}"))
}

pub fn signal(value: &Value) -> Parsed<&'static str> {
    let given = name(value)?.to_uppercase();
    one_of(&SIGNALS.map(|signal| (signal, signal)))(&given.trim_start_matches("SIG").into())
}
