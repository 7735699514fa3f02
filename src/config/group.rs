//! One entry of `groups`.

use serde::Serialize;
use serde_json::Value;

use super::entry::{Entry, Parsed, items};
use super::names::ecs_reference;
use super::values::{DAY, duration, flag, name, one_of, text};

pub const KEYS: [&str; 12] = [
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
    "on_deadline",
    "dry_run",
];

/// Those that a program can catch. KILL and STOP would end or freeze the very work being waited for.
const SIGNALS: [&str; 9] = ["TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "TSTP", "WINCH", "ALRM"];

#[derive(Clone, Debug, PartialEq)]
pub struct GroupConfig {
    pub group: String,
    pub hook: String,
    pub ecs_cluster: Option<String>,
    pub ignore_tasks: Vec<String>,
    pub host: Option<HostCheck>,
    /// Seconds.
    pub grace: Option<f64>,
    /// Seconds; `None` is just short of the hook's limit.
    pub deadline: Option<f64>,
    pub on_deadline: OnDeadline,
    pub dry_run: bool,
}

/// What the probe does on a host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct HostCheck {
    pub pid_file: Option<String>,
    pub process: Option<String>,
    /// The signal's name, and the PID file of the process that gets it.
    pub signal: Option<(&'static str, String)>,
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
        grace: entry.optional("grace", duration(0.0..=2.0 * DAY))?.map(|grace| grace.0),
        deadline: entry.optional("deadline", duration(1.0..=366.0 * DAY))?.map(|deadline| deadline.0),
        on_deadline: entry.optional("on_deadline", one_of(&on_deadline))?.unwrap_or(OnDeadline::Continue),
        dry_run: entry.optional("dry_run", flag)?.unwrap_or(false),
    };
    let checks_host = group.host.as_ref().is_some_and(|host| host.pid_file.is_some() || host.process.is_some());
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

fn host_check(entry: &Entry) -> Result<Option<HostCheck>, String> {
    let pid_file = entry.optional("pid_file", path)?;
    let signal = match (entry.optional("signal", signal)?, entry.optional("signal_pid_file", path)?) {
        (None, None) => None,
        (None, Some(_)) => return Err(entry.error("signal_pid_file", "add signal, or remove it")),
        (Some(signal), file) => {
            let remedy = "add pid_file or signal_pid_file, to say which process gets it";
            Some((signal, file.or(pid_file.clone()).ok_or_else(|| entry.error("signal", remedy))?))
        }
    };
    let check = HostCheck { pid_file, process: entry.optional("process", text)?, signal };
    Ok((check != HostCheck::default()).then_some(check))
}

fn hook(value: &Value) -> Parsed<String> {
    match name(value)? {
        hook if hook == "ecs-managed-draining-termination-hook" => {
            Err("that hook is ECS's own; add one for headroom".into())
        }
        hook => Ok(hook),
    }
}

/// A relative path would name no file on the host, and a missing PID file reads as idle.
fn path(value: &Value) -> Parsed<String> {
    text(value)
        .ok()
        .filter(|path| path.starts_with('/'))
        .ok_or_else(|| "write an absolute path, such as /run/app.pid".into())
}

fn signal(value: &Value) -> Parsed<&'static str> {
    let given = name(value)?.to_uppercase();
    one_of(&SIGNALS.map(|signal| (signal, signal)))(&given.trim_start_matches("SIG").into())
}
