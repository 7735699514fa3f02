//! The settings of all documents together, and what is wrong with them.

use std::collections::HashSet;
use std::fmt;

use super::broker::Server;
use super::group::GroupConfig;
use super::invalid_service::InvalidService;
use super::pool::Pool;
use super::service::ServiceConfig;

#[derive(Clone, Debug, Default)]
pub struct Config {
    /// The servers that the deployer's own documents pair with a secret, each with its document's name.
    pub pairings: Vec<(String, Server)>,
    pub services: Vec<ServiceConfig>,
    /// The entries of `services` that are at fault. Only `status` and the commands that steer by hand use them.
    pub invalid_services: Vec<InvalidService>,
    pub pools: Vec<Pool>,
    pub groups: Vec<GroupConfig>,
    /// Groups whose entries are at fault, but whose hooks must not time out.
    pub held_groups: Vec<GroupConfig>,
    pub problems: Vec<Problem>,
}

/// The list that a problem belongs to. The scaler reads `services`, with its pools and brokers, and the drainer reads
/// `groups`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum List {
    Services,
    Groups,
}

/// A mistake in an entry or a document.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The list of the entry, or `None` when a whole document is at fault.
    pub list: Option<List>,
    /// The document, and the entry in it.
    pub place: String,
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.message)
    }
}

impl Config {
    /// Takes over from the `earlier` configuration, and leaves each hook listed only once. While the groups have any
    /// problem, a group that has gone missing may only be mistyped, so it is held too.
    pub fn succeed(&mut self, earlier: &Self) {
        let fault = self
            .problems_of(List::Groups)
            .next()
            .map(ToString::to_string);
        if let Some(fault) = fault {
            let earlier_groups = earlier.groups.iter().chain(&earlier.held_groups);
            self.held_groups
                .extend(earlier_groups.filter_map(|group| group.only_holding(&fault)));
        }
        let mut hooks: HashSet<_> = self
            .groups
            .iter()
            .map(|group| (group.group.clone(), group.hook.clone()))
            .collect();
        self.held_groups
            .retain(|group| hooks.insert((group.group.clone(), group.hook.clone())));
    }

    /// Returns the problems of one list, and those of whole documents.
    pub fn problems_of(&self, list: List) -> impl Iterator<Item = &Problem> {
        self.problems
            .iter()
            .filter(move |problem| problem.list.is_none_or(|problem_list| problem_list == list))
    }
}
