//! One entry of `groups`.

use serde::Serialize;
use serde_json::Value;

use super::entry::{Entry, Parsed, items};
use super::names::ecs_reference;
use super::values::{DAY, duration, flag, name, one_of};
use crate::units::Seconds;

pub const KEYS: [&str; 13] = [
    "group",
    "hook",
    "ecs_cluster",
    "ignore_tasks",
    "pid_file",
    "process",
    "signal",
    "signal_pid_file",
    "grace",
    "deadline",
    "unknown_deadline",
    "on_deadline",
    "dry_run",
];

const MOST_ITEMS: usize = 20;

/// Those that a program can catch. KILL and STOP would end or freeze the very work being waited for.
pub const SIGNALS: [&str; 9] = ["TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "TSTP", "WINCH", "ALRM"];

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

    /// `None` for a dry run, which holds nothing.
    pub fn only_holding(&self, fault: &str) -> Option<Self> {
        (!self.dry_run).then(|| Self { fault: Some(fault.into()), ..Self::new(self.group.clone(), self.hook.clone()) })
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
}

impl HostCheck {
    pub fn watches(&self) -> bool {
        !self.pid_files.is_empty() || !self.processes.is_empty()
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

pub fn read(value: &Value) -> Result<GroupConfig, String> {
    let entry = Entry::new(value, &Value::Null, &KEYS)?;
    let on_deadline = [("continue", OnDeadline::Continue), ("abandon", OnDeadline::Abandon)];
    let group = GroupConfig {
        group: entry.required("group", name, "the Auto Scaling group's name")?,
        hook: entry.required("hook", hook, "the name of the terminate hook that you added for headroom")?,
        ecs_cluster: entry.optional("ecs_cluster", |value| ecs_reference("cluster", name(value)?))?,
        ignore_tasks: entry
            .optional("ignore_tasks", |value| items(value).iter().map(name).collect())?
            .unwrap_or_default(),
        host: host_check(&entry)?,
        grace: entry.optional("grace", duration(0.0..=2.0 * DAY))?,
        deadline: entry.optional("deadline", duration(1.0..=366.0 * DAY))?,
        unknown_deadline: entry.optional("unknown_deadline", duration(1.0..=366.0 * DAY))?,
        on_deadline: entry.optional("on_deadline", one_of(&on_deadline))?.unwrap_or(OnDeadline::Continue),
        dry_run: entry.optional("dry_run", flag)?.unwrap_or(false),
        fault: None,
    };
    let checks_host = group.host.as_ref().is_some_and(|host| host.watches());
    if group.ecs_cluster.is_none() && !checks_host && group.grace.is_none() {
        return Err("nothing says when an instance is idle; add ecs_cluster, pid_file, process or grace".into());
    }
    if group.ecs_cluster.is_none() && !group.ignore_tasks.is_empty() {
        return Err(entry.error("ignore_tasks", "add ecs_cluster, or remove it"));
    }
    if group.grace.zip(group.deadline).is_some_and(|(grace, deadline)| grace > deadline) {
        return Err(entry.error("grace", "it would outlast the deadline; shorten it, or raise deadline"));
    }
    Ok(group)
}

/// Of an entry that cannot be read as a whole: as much as it takes to hold its instances.
pub fn salvage(value: &Value, fault: &str) -> Option<GroupConfig> {
    let named = GroupConfig::new(name(&value["group"]).ok()?, hook(&value["hook"]).ok()?);
    GroupConfig { dry_run: flag(&value["dry_run"]) == Ok(true), ..named }.only_holding(fault)
}

fn host_check(entry: &Entry) -> Result<Option<HostCheck>, String> {
    let list = |key, item: fn(&Value) -> Parsed<String>| {
        let read = |value: &Value| match items(value) {
            items if items.len() > MOST_ITEMS => Err(format!("list at most {MOST_ITEMS}")),
            items => items.iter().map(item).collect::<Parsed<Vec<_>>>(),
        };
        entry.optional(key, read).map(Option::unwrap_or_default)
    };
    let mut check = HostCheck {
        pid_files: list("pid_file", path)?,
        processes: list("process", process)?,
        signal: entry.optional("signal", signal)?,
        signal_pid_files: list("signal_pid_file", path)?,
    };
    match check.signal {
        None if !check.signal_pid_files.is_empty() => {
            return Err(entry.error("signal_pid_file", "add signal, or remove it"));
        }
        Some(_) if !check.watches() && check.signal_pid_files.is_empty() => {
            return Err(entry.error("signal", "add pid_file, process or signal_pid_file, to say which process gets it"));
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
            if path.contains("**") || path.split('{').skip(1).any(|rest| rest.contains(',') || rest.contains("..")) =>
        {
            Err("only *, ? and [...] are expanded; write a list of paths".into())
        }
        Some(path) => Ok(path),
    }
}

pub fn process(value: &Value) -> Parsed<String> {
    let is_pattern = |name: &String| name.contains(['*', '|']) || name.starts_with('^') || name.ends_with('$');
    Some(name(value)?)
        .filter(|name| !is_pattern(name))
        .ok_or_else(|| "a name is no pattern; write a list of whole names".into())
}

pub fn signal(value: &Value) -> Parsed<&'static str> {
    let given = name(value)?.to_uppercase();
    one_of(&SIGNALS.map(|signal| (signal, signal)))(&given.trim_start_matches("SIG").into())
}
