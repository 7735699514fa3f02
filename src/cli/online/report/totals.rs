//! The report's sums, for an owner or for all services. A sum with an unknown part is unknown.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::account::Account;
use super::row::{cuts, dollars};
use crate::cli::access::stand_in;
use crate::config::Config;

const NO_OWNER: &str = "(no owner)";

#[derive(Serialize)]
pub struct Totals {
    /// The services that kept their promise, those that broke it, and those of which that is not known.
    kept: usize,
    broken: usize,
    unknown: usize,
    task_hours: f64,
    /// The cost of the tasks, or `None` if any service's price is unknown.
    pub dollars: Option<f64>,
    pub own_bill: f64,
    /// The saving of the services that have an earlier period.
    pub saving: Option<f64>,
    jobs_cut_off: Option<f64>,
    jobs_cut_off_at_least: f64,
}

impl Totals {
    /// Adds up the accounts. `unread` is the number of further services whose entry or history could not be read.
    pub fn new(accounts: &[&Account], unread: usize) -> Self {
        let count =
            |test: fn(&Account) -> bool| accounts.iter().filter(|account| test(account)).count();
        let sum = |part: fn(&Account) -> f64| {
            accounts
                .iter()
                .fold(0.0, |sum, account| sum + part(account))
        };
        let sum_if_known = |part: fn(&Account) -> Option<f64>| {
            let nothing = (unread == 0).then_some(0.0)?;
            accounts
                .iter()
                .try_fold(nothing, |sum, account| Some(sum + part(account)?))
        };
        let with_baseline = accounts.iter().filter(|account| account.before.is_some());
        let savings = with_baseline.map(|account| account.saving);
        Self {
            kept: count(|account| account.period.promise_kept == Some(true)),
            broken: count(|account| account.period.promise_kept == Some(false)),
            unknown: count(|account| account.period.is_unknown()) + unread,
            task_hours: sum(|account| account.period.task_hours),
            dollars: sum_if_known(|account| account.dollars),
            own_bill: sum(|account| account.own_bill),
            saving: savings.reduce(|a, b| Some(a? + b?)).flatten(),
            jobs_cut_off: sum_if_known(|account| account.period.jobs_cut_off),
            jobs_cut_off_at_least: sum(|account| account.period.jobs_cut_off_at_least),
        }
    }

    pub fn row(&self, name: &str) -> Vec<String> {
        let mut kept = format!(
            "{} of {}",
            self.kept,
            self.kept + self.broken + self.unknown
        );
        if self.unknown > 0 {
            kept += &format!(", {} unknown", self.unknown);
        }
        vec![
            name.into(),
            kept,
            cuts(self.jobs_cut_off, self.jobs_cut_off_at_least),
            format!("{:.0}", self.task_hours),
            dollars(self.dollars),
            dollars(self.saving),
        ]
    }
}

/// Returns the owner of each live service whose entry has a mistake. A document that cannot be read counts as one
/// service without an owner, since nothing says how many it lists.
pub fn owners_of_invalid(config: &Config) -> Vec<Option<&str>> {
    let mut counted = Vec::from_iter(
        config
            .services
            .iter()
            .map(|service| service.address.clone()),
    );
    let mut owners = Vec::new();
    for entry in &config.invalid_services {
        if let Some(service) = stand_in(entry) {
            if service.dry_run || counted.contains(&service.address) {
                continue;
            }
            counted.push(service.address);
        }
        owners.push(entry.owner());
    }
    let documents = config
        .problems
        .iter()
        .filter(|problem| problem.list.is_none());
    owners.extend(documents.map(|_| None));
    owners
}

/// Returns the totals of each owner, or none if no service has an owner. `unread` has the owner of each service that
/// could not be read.
pub fn by_owner<'a>(
    accounts: &[&'a Account],
    unread: &[Option<&'a str>],
) -> BTreeMap<&'a str, Totals> {
    let mut owners = BTreeSet::from_iter(accounts.iter().map(|account| account.owner.as_deref()));
    owners.extend(unread);
    if owners.iter().all(|owner| owner.is_none()) {
        return BTreeMap::new();
    }
    let mut totals = BTreeMap::new();
    for owner in owners {
        let owned = Vec::from_iter(
            accounts
                .iter()
                .copied()
                .filter(|account| account.owner.as_deref() == owner),
        );
        let unread = unread.iter().filter(|&&other| other == owner).count();
        totals.insert(owner.unwrap_or(NO_OWNER), Totals::new(&owned, unread));
    }
    totals
}
