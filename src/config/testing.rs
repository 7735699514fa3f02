//! Settings for tests, from the keys that matter to them.

use super::{Author, Config, Document, GroupConfig, ServiceConfig};

pub fn load(text: &str) -> Config {
    Config::load(&[Document {
        author: Author::Deployer,
        name: "test.yaml".into(),
        text: text.into(),
    }])
}

fn load_valid(text: &str) -> Config {
    let config = load(text);
    assert_eq!(config.problems, []);
    config
}

/// Returns the service `worker` on the queue `jobs`, unless the keys say otherwise.
pub fn service(keys: &str) -> ServiceConfig {
    let defaults = "cluster: prod, service: worker, queue: jobs, max_tasks: 100";
    load_valid(&format!(
        "{{defaults: {{{defaults}}}, services: [{{{keys}}}]}}"
    ))
    .services
    .remove(0)
}

pub fn group(keys: &str) -> GroupConfig {
    load_valid(&format!("groups: [{{group: hosts, hook: drain, {keys}}}]"))
        .groups
        .remove(0)
}
