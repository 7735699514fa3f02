//! A copy of all objects of one kind, which watches keep up to date. Only the fields that matter are kept.

use std::cell::{Ref, RefCell};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Debug;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures::TryStreamExt;
use kube::ResourceExt;
use kube::core::{ApiResource, GroupVersionKind, Object};
use kube::runtime::watcher::{self, Event};
use serde::de::DeserializeOwned;
use tokio::time::sleep;

use super::api::{Api, WATCH_SECONDS};
use crate::failure::{Answer, Failure, root_cause};

/// The objects in one page of a list. A page is held whole while it is read.
const PAGE: u32 = 100;
/// The pause after a watch has failed, and after the API server has said that there is no such kind.
const AFTER_FAILURE: Duration = Duration::from_secs(2);
const AFTER_NO_SUCH_KIND: Duration = Duration::from_secs(30);

/// What is kept of an object.
pub trait Row: Sized + 'static {
    type Spec: DeserializeOwned + Clone + Debug + Send + 'static;
    type Status: DeserializeOwned + Default + Clone + Debug + Send + 'static;

    fn from_object(object: Object<Self::Spec, Self::Status>) -> Self;
}

/// A kind of object.
#[derive(Clone, Copy)]
pub struct Kind {
    pub group: &'static str,
    pub version: &'static str,
    pub name: &'static str,
    /// A cluster may lack this kind, and then it simply has no such objects.
    pub is_optional: bool,
}

/// The rows by namespace and name.
pub type Rows<T> = HashMap<String, BTreeMap<String, T>>;

pub struct Table<T> {
    rows: RefCell<Rows<T>>,
    /// Why the copy is not current, by namespace. The key `None` stands for all namespaces.
    faults: RefCell<HashMap<Option<String>, String>>,
}

impl<T: Row> Table<T> {
    /// Starts watching a kind in each of `namespaces`, or in all if there are none.
    pub fn watch(api: &Api, kind: Kind, namespaces: &[String]) -> Rc<Self> {
        let table = Rc::new(Self {
            rows: RefCell::default(),
            faults: RefCell::default(),
        });
        let mut scopes = Vec::from_iter(namespaces.iter().cloned().map(Some));
        if scopes.is_empty() {
            scopes.push(None);
        }
        for scope in scopes {
            let fault = format!("the list of each {} has not been read yet", kind.name);
            table.faults.borrow_mut().insert(scope.clone(), fault);
            tokio::task::spawn_local(table.clone().follow_for_ever(api.clone(), kind, scope));
        }
        table
    }

    async fn follow_for_ever(self: Rc<Self>, api: Api, kind: Kind, scope: Option<String>) {
        loop {
            let Err(error) = self.follow(&api, kind, &scope).await else {
                continue;
            };
            let is_missing = matches!(&error, watcher::Error::InitialListFailed(kube::Error::Api(status)) if status.code == 404);
            if is_missing && kind.is_optional {
                self.finish_list(&scope, &HashSet::new());
                sleep(AFTER_NO_SUCH_KIND).await;
                continue;
            }
            let fault = format!("cannot watch each {}: {}", kind.name, cause(&error));
            if self
                .faults
                .borrow_mut()
                .insert(scope.clone(), fault.clone())
                != Some(fault.clone())
            {
                tracing::warn!("{fault}");
            }
            sleep(AFTER_FAILURE).await;
        }
    }

    /// Lists the objects and follows their changes, until anything fails.
    async fn follow(
        &self,
        api: &Api,
        kind: Kind,
        scope: &Option<String>,
    ) -> Result<(), watcher::Error> {
        let resource =
            ApiResource::from_gvk(&GroupVersionKind::gvk(kind.group, kind.version, kind.name));
        let objects: kube::Api<Object<T::Spec, T::Status>> = match scope {
            Some(namespace) => kube::Api::namespaced_with(api.client.clone(), namespace, &resource),
            None => kube::Api::all_with(api.client.clone(), &resource),
        };
        let config = watcher::Config::default()
            .page_size(PAGE)
            .timeout(WATCH_SECONDS);
        let mut events = pin!(watcher::watcher(objects, config));
        let mut listed = HashSet::new();
        while let Some(event) = events.try_next().await? {
            match event {
                Event::Init => listed.clear(),
                Event::InitApply(object) => {
                    listed.insert((object.namespace().unwrap_or_default(), object.name_any()));
                    self.put(object);
                }
                Event::InitDone => self.finish_list(scope, &std::mem::take(&mut listed)),
                Event::Apply(object) => self.put(object),
                Event::Delete(object) => {
                    if let Some(rows) = self
                        .rows
                        .borrow_mut()
                        .get_mut(&object.namespace().unwrap_or_default())
                    {
                        rows.remove(&object.name_any());
                    }
                }
            }
        }
        Ok(())
    }

    fn put(&self, object: Object<T::Spec, T::Status>) {
        let mut rows = self.rows.borrow_mut();
        let rows = rows
            .entry(object.namespace().unwrap_or_default())
            .or_default();
        rows.insert(object.name_any(), T::from_object(object));
    }

    /// Drops the rows that a complete list did not have, and marks the copy as current.
    fn finish_list(&self, scope: &Option<String>, listed: &HashSet<(String, String)>) {
        self.rows.borrow_mut().retain(|namespace, rows| {
            if scope.as_ref().is_none_or(|scope| scope == namespace) {
                rows.retain(|name, _| listed.contains(&(namespace.clone(), name.clone())));
            }
            !rows.is_empty()
        });
        self.faults.borrow_mut().remove(scope);
    }
}

impl<T> Table<T> {
    /// Returns what `read` makes of one namespace's rows, or fails if they are not current.
    pub fn in_namespace<R>(
        &self,
        namespace: &str,
        read: impl FnOnce(&BTreeMap<String, T>) -> R,
    ) -> Answer<R> {
        let faults = self.faults.borrow();
        if let Some(fault) = faults.get(&None).or(faults.get(&Some(namespace.into()))) {
            return Err(Failure::other(fault));
        }
        Ok(read(
            self.rows
                .borrow()
                .get(namespace)
                .unwrap_or(&BTreeMap::new()),
        ))
    }

    /// Returns all rows as they were last seen.
    pub fn rows(&self) -> Ref<'_, Rows<T>> {
        self.rows.borrow()
    }

    pub fn is_current(&self) -> bool {
        self.faults.borrow().is_empty()
    }
}

/// Returns the API server's own words, where it gave some.
fn cause(error: &watcher::Error) -> String {
    match error {
        watcher::Error::InitialListFailed(kube::Error::Api(status)) => status.message.clone(),
        other => root_cause(other).to_string(),
    }
}
