//! Reads the launches of a whole cluster's tasks, a hundred at a time.

use std::collections::HashMap;

use crate::aws::Aws;
use crate::aws::call::all_pages;
use crate::aws::tasks::{TasksOf, launches};
use crate::control::pace::Launches;
use crate::failure::Answer;

impl Aws {
    /// Returns the launches of each service that has tasks in the cluster, by the service's name.
    pub async fn cluster_launches(&self, cluster: &str) -> Answer<HashMap<String, Launches>> {
        let tasks = all_pages(async |token| {
            let (arns, next_token) = self.task_page(cluster, TasksOf::Cluster, token).await?;
            Ok((self.tasks(cluster, &arns).await?, next_token))
        });
        let mut tasks_by_service: HashMap<String, Vec<_>> = HashMap::new();
        for task in tasks.await? {
            if let Some(service) = task
                .group()
                .and_then(|group| group.strip_prefix("service:"))
            {
                tasks_by_service
                    .entry(service.to_owned())
                    .or_default()
                    .push(task);
            }
        }
        let services = tasks_by_service.into_iter();
        Ok(services
            .map(|(service, tasks)| (service, launches(&tasks)))
            .collect())
    }
}
