//! What is kept of a QueueScaler.

use std::rc::Rc;

use kube::ResourceExt;
use kube::core::Object;
use serde_json::{Value, json};

use super::spec;
use super::status::Status;
use super::table::Row;
use super::words::{GROUP, VERSION};
use crate::config::{ServiceConfig, Workload};
use crate::formats::tags;

pub struct Resource {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub generation: i64,
    pub created: i64,
    pub is_deleted: bool,
    /// The annotations that are overrides, under the keys that the scaler knows them by.
    pub overrides: Vec<(String, String)>,
    /// The entry that the spec stands for, or what is wrong with the spec.
    pub service: Result<ServiceConfig, String>,
    /// The workload whose count this resource claims.
    pub claim: Option<Workload>,
    pub status: Status,
}

impl Resource {
    /// Returns the fields by which an Event or an owner reference names this resource.
    pub fn reference(&self) -> Value {
        json!({
            "apiVersion": format!("{GROUP}/{VERSION}"),
            "kind": "QueueScaler",
            "name": self.name,
            "uid": self.uid,
        })
    }
}

/// Neither part is parsed by its type, since one object that does not parse would fail the watch of all.
impl Row for Rc<Resource> {
    type Spec = Value;
    type Status = Value;

    fn from_object(mut object: Object<Value, Value>) -> Self {
        let namespace = object.namespace().unwrap_or_default();
        let name = object.name_any();
        let status = object.status.take().unwrap_or_default();
        let mut overrides = Vec::new();
        for (key, value) in object.annotations() {
            if let Some(key) = key
                .strip_prefix(GROUP)
                .and_then(|rest| rest.strip_prefix('/'))
            {
                overrides.push((format!("{}{key}", tags::PREFIX), value.clone()));
            }
        }
        Rc::new(Resource {
            service: spec::read(&namespace, &name, &object.spec),
            claim: spec::claim(&namespace, &name, &object.spec),
            namespace,
            name,
            uid: object.uid().unwrap_or_default(),
            generation: object.metadata.generation.unwrap_or(0),
            created: object
                .creation_timestamp()
                .map_or(0, |time| time.0.as_second()),
            is_deleted: object.metadata.deletion_timestamp.is_some(),
            overrides,
            status: serde_json::from_value(status).unwrap_or_default(),
        })
    }
}
