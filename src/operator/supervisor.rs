//! Deciding which resources may be scaled, and in which group each one ticks.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::sleep;

use super::context::Context;
use super::group::{Group, GroupKey};
use super::metrics::{Labels, labels};
use super::reporter::Reporter;
use super::resource::Resource;
use super::status::Status;
use super::store::Members;
use crate::config::{Address, ServiceConfig, Workload};

/// The time between looks at the resources.
const EVERY: Duration = Duration::from_secs(1);
/// The most resources in a group. A tick holds the snapshots and the records of all of them at once.
const GROUP_SIZE: usize = 50;

/// The name of the resource that may scale each target.
type Owners<'a> = HashMap<[&'a str; 3], &'a str>;

/// Why a resource gets no tick.
struct Refusal {
    reason: &'static str,
    message: String,
}

/// A group's loop, seen from outside.
struct Running {
    key: GroupKey,
    members: Rc<RefCell<Members>>,
    task: AbortHandle,
}

struct Supervisor {
    context: Rc<Context>,
    reporter: Rc<Reporter>,
    groups: Vec<Running>,
    /// Dropping these ends every group at once, as must happen when the lease is lost.
    tasks: JoinSet<()>,
    /// The labels of each resource that was there at the last look, by its UID.
    known: HashMap<String, Labels>,
}

/// Keeps the groups running until the process is to end, and then waits for them to save their memories.
pub async fn run(context: Rc<Context>) {
    let mut supervisor = Supervisor {
        reporter: Rc::new(Reporter::new(context.background_api.clone())),
        context: context.clone(),
        groups: Vec::new(),
        tasks: JoinSet::new(),
        known: HashMap::new(),
    };
    loop {
        tokio::select! {
            () = sleep(EVERY) => supervisor.look().await,
            () = context.stopped() => break,
        }
    }
    while supervisor.tasks.join_next().await.is_some() {}
}

impl Supervisor {
    async fn look(&mut self) {
        let rows = self.context.cluster.resources.rows().clone();
        let mut resources = Vec::from_iter(rows.into_values().flat_map(|rows| rows.into_values()));
        resources.retain(|resource| !resource.is_deleted);
        resources.sort_by(|a, b| (a.created, &a.name).cmp(&(b.created, &b.name)));
        self.forget_all_but(&resources);

        // Of two resources with one target, the older keeps it, even while it has a mistake.
        let mut owners = Owners::new();
        for resource in &resources {
            if let Some(workload) = &resource.claim {
                owners.entry(target_of(workload)).or_insert(&resource.name);
            }
        }
        let mut accepted = HashMap::new();
        let mut refused = Vec::new();
        for resource in &resources {
            match self.admit(resource, &owners) {
                Ok(service) => {
                    accepted.insert(service.address.clone(), resource.clone());
                }
                Err(refusal) => refused.push((resource, refusal)),
            }
        }
        self.assign(accepted);

        let now = Timestamp::now().as_second();
        let reports = refused.iter().map(|(resource, refusal)| {
            self.context.metrics.set(&labels(resource), false, None);
            let status = Status::refused(resource.generation, refusal.reason, &refusal.message);
            // Without ticks, nothing happens that would be worth a frequent write.
            let is_idle = true;
            self.reporter.report(resource, status, is_idle, now)
        });
        join_all(reports).await;
    }

    fn forget_all_but(&mut self, resources: &[Rc<Resource>]) {
        let uids: HashSet<&String> = resources.iter().map(|resource| &resource.uid).collect();
        for (uid, labels) in self.known.extract_if(|uid, _| !uids.contains(uid)) {
            self.context.metrics.forget(&labels);
            self.reporter.forget(&uid);
        }
        for resource in resources {
            if !self.known.contains_key(&resource.uid) {
                self.known.insert(resource.uid.clone(), labels(resource));
            }
        }
    }

    /// Returns the resource's service if it may be scaled.
    fn admit<'a>(
        &self,
        resource: &'a Resource,
        owners: &Owners,
    ) -> Result<&'a ServiceConfig, Refusal> {
        let refusal = |reason| move |message| Refusal { reason, message };
        let service = resource
            .service
            .as_ref()
            .map_err(String::clone)
            .map_err(refusal("InvalidSpec"))?;
        self.context
            .permissions
            .check(&resource.namespace, service)
            .map_err(refusal("QueueNotAllowed"))?;
        // A dry run sets no count, so it may watch beside another scaler.
        let Some(workload) = &resource.claim else {
            return Ok(service);
        };
        let rival = match self.context.cluster.rival_of(workload) {
            Ok(rival) => rival,
            // While the watches catch up, the last answer stands.
            Err(_) if self.is_ticking(&service.address) => None,
            Err(failure) => return Err(refusal("TargetUnreadable")(failure.message)),
        };
        let owner = owners[&target_of(workload)];
        let elder = (owner != resource.name).then(|| format!("QueueScaler {owner}"));
        match rival.or(elder) {
            Some(rival) => Err(refusal("Conflict")(format!(
                "{rival} also scales {} {}, so this resource leaves the count alone. Delete one of the two, or set dryRun.",
                workload.kind, workload.name
            ))),
            None => Ok(service),
        }
    }

    fn is_ticking(&self, address: &Address) -> bool {
        self.groups
            .iter()
            .any(|group| group.members.borrow().contains_key(address))
    }

    /// Leaves each resource in its group if it still belongs there, and finds a group for the others.
    fn assign(&mut self, mut resources: Members) {
        while let Some(ended) = self.tasks.try_join_next() {
            if let Err(error) = ended {
                tracing::error!("the ticks of a group failed, and begin anew: {error}");
            }
        }
        self.groups.retain(|group| !group.task.is_finished());
        for group in &self.groups {
            group.members.borrow_mut().retain(|address, member| {
                let stays = resources
                    .get(address)
                    .is_some_and(|resource| key_of(resource).as_ref() == Some(&group.key));
                if stays && let Some(resource) = resources.remove(address) {
                    *member = resource;
                }
                stays
            });
        }
        for (address, resource) in resources {
            let Some(key) = key_of(&resource) else {
                continue;
            };
            // A group without members is about to end.
            let has_room = |group: &Running| {
                group.key == key && (1..GROUP_SIZE).contains(&group.members.borrow().len())
            };
            let index = self
                .groups
                .iter()
                .position(has_room)
                .unwrap_or_else(|| self.start_group(key));
            self.groups[index]
                .members
                .borrow_mut()
                .insert(address, resource);
        }
    }

    /// Starts a group with no members yet, and returns its index.
    fn start_group(&mut self, key: GroupKey) -> usize {
        let members = Rc::<RefCell<Members>>::default();
        let group = Group::new(self.context.clone(), self.reporter.clone(), key.clone());
        let task = self.tasks.spawn_local(group.run(members.clone()));
        self.groups.push(Running { key, members, task });
        self.groups.len() - 1
    }
}

fn target_of(workload: &Workload) -> [&str; 3] {
    [&workload.namespace, &workload.kind, &workload.name]
}

fn key_of(resource: &Resource) -> Option<GroupKey> {
    Some(GroupKey {
        namespace: resource.namespace.clone(),
        source: resource.service.as_ref().ok()?.queues[0].source.clone(),
    })
}
