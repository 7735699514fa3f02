//! Where a function's configuration comes from: `HEADROOM_CONFIG`, `HEADROOM_CONFIG_PATH`, or both.

use std::time::Duration;

use futures::FutureExt;
use futures::future::{Fuse, join};
use tokio::time::timeout;

use super::environment::variable;
use crate::config::{Author, Config, Document, List};
use crate::failure::{Answer, FailureKind};

/// Seconds for which parameters are not read again.
const REFRESH: i64 = 170;
/// With a good copy at hand, the work waits no longer than this for a new one.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Settings {
    inline: Option<Document>,
    path: Option<String>,
    read_at: Option<i64>,
    parameters: Vec<Document>,
    config: Config,
}

impl Settings {
    pub fn from_env() -> Self {
        let inline = variable("HEADROOM_CONFIG").map(|text| Document {
            author: Author::Deployer,
            name: "HEADROOM_CONFIG".into(),
            text,
        });
        let mut settings = Self {
            config: Config::default(),
            inline,
            path: variable("HEADROOM_CONFIG_PATH"),
            read_at: None,
            parameters: Vec::new(),
        };
        settings.load(&[]);
        settings
    }

    /// Does the work with the newest configuration that can be had soon; a slow read goes on beside it.
    /// Also returns what is wrong with the configuration, or with reading it.
    pub async fn with<T>(
        &mut self,
        read: impl AsyncFn(&str) -> Answer<Vec<Document>>,
        (list, now, allowed): (List, i64, Duration),
        work: impl AsyncFnOnce(&Config) -> T,
    ) -> (T, Vec<String>) {
        let due = self.path.clone().filter(|_| self.is_due(now));
        let mut reading = std::pin::pin!(
            due.as_deref()
                .map_or(Fuse::terminated(), |path| read(path).fuse())
        );
        let patience = if self.read_at.is_some() {
            PATIENCE
        } else {
            allowed / 2
        };
        let (mut errors, mut slow) = (Vec::new(), false);
        if due.is_some() {
            match timeout(patience, &mut reading).await {
                Ok(answer) => errors.extend(self.take(answer, now)),
                Err(_) => slow = true,
            }
        }
        let (result, late) = join(work(&self.config), async {
            if slow { Some(reading.await) } else { None }
        })
        .await;
        errors.extend(late.and_then(|answer| self.take(answer, now)));
        if self.path.is_none() && self.inline.is_none() {
            errors.push(
                "there is no configuration; set HEADROOM_CONFIG or HEADROOM_CONFIG_PATH".into(),
            );
        }
        errors.extend(self.config.problems_of(list).map(ToString::to_string));
        (result, errors)
    }

    pub fn is_due(&self, now: i64) -> bool {
        self.read_at
            .is_none_or(|at| !(0..REFRESH).contains(&(now - at)))
    }

    pub fn documents(&self) -> &[Document] {
        &self.parameters
    }

    /// The parameters, if they can be read soon and are no longer these.
    pub async fn newer_than(
        known: &[Document],
        read: impl AsyncFn(&str) -> Answer<Vec<Document>>,
    ) -> Option<Vec<Document>> {
        let documents = timeout(2 * PATIENCE, read(&variable("HEADROOM_CONFIG_PATH")?))
            .await
            .ok()?
            .ok()?;
        (documents != known).then_some(documents)
    }

    pub fn replace(&mut self, documents: Vec<Document>, now: i64) {
        self.load(&documents);
        self.read_at = Some(now);
    }

    /// Returns what went wrong.
    fn take(&mut self, answer: Answer<Vec<Document>>, now: i64) -> Option<String> {
        match answer {
            Ok(documents) => {
                self.replace(documents, now);
                None
            }
            // SSM has answered that there is nothing, and a new process would go by that too.
            Err(failure) if failure.kind == FailureKind::Missing => {
                self.load(&[]);
                self.read_at = None;
                Some(failure.message)
            }
            Err(failure) if self.read_at.is_some() => Some(format!(
                "{failure}; the last good configuration stays in use"
            )),
            Err(failure) => Some(failure.message),
        }
    }

    fn load(&mut self, parameters: &[Document]) {
        let earlier = std::mem::replace(
            &mut self.config,
            Config::load(&[self.inline.as_slice(), parameters].concat()),
        );
        self.config.succeed(&earlier);
        self.parameters = parameters.to_vec();
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::Notify;

    use super::*;
    use crate::failure::Failure;

    fn settings() -> Settings {
        Settings {
            inline: None,
            path: Some("/headroom".into()),
            read_at: None,
            parameters: Vec::new(),
            config: Config::default(),
        }
    }

    fn services(count: usize) -> Answer<Vec<Document>> {
        let text =
            |n| format!("services: [{{cluster: c, service: s{n}, queue: q{n}, max_tasks: 1}}]");
        Ok((0..count)
            .map(|n| Document {
                author: Author::Deployer,
                name: format!("/headroom/{n}"),
                text: text(n),
            })
            .collect())
    }

    /// How many entries the work was given, and the errors.
    async fn run(
        settings: &mut Settings,
        now: i64,
        answer: Answer<Vec<Document>>,
    ) -> (usize, String) {
        let count = async |config: &Config| config.services.len() + config.held_groups.len();
        let (count, errors) = settings
            .with(
                async |_| answer.clone(),
                (List::Groups, now, PATIENCE),
                count,
            )
            .await;
        (count, errors.join(""))
    }

    #[tokio::test]
    async fn a_new_parameter_shows_within_minutes_and_an_outage_keeps_the_last_good_configuration()
    {
        let (settings, down) = (&mut settings(), || Err(Failure::other("SSM is down")));
        assert_eq!(run(settings, 0, down()).await, (0, "SSM is down".into()));
        for (now, parameters, used) in [(60, 1, 1), (120, 2, 1), (240, 2, 2)] {
            assert_eq!(run(settings, now, services(parameters)).await.0, used);
        }
        assert_eq!(
            run(settings, 420, down()).await,
            (
                2,
                "SSM is down; the last good configuration stays in use".into()
            )
        );
        assert_eq!(run(settings, 480, services(3)).await, (3, String::new()));
        assert_eq!(
            run(settings, 900, Err(Failure::missing("no parameter"))).await,
            (0, "no parameter".into())
        );
    }

    #[tokio::test]
    async fn a_slow_read_does_not_hold_up_the_work_and_applies_next_time() {
        let (settings, worked) = (&mut settings(), Notify::new());
        run(settings, 0, services(1)).await;
        let read = async |_: &str| {
            worked.notified().await;
            services(2)
        };
        let work = async |config: &Config| {
            worked.notify_one();
            config.services.len()
        };
        assert_eq!(
            settings
                .with(read, (List::Services, 300, PATIENCE), work)
                .await,
            (1, vec![])
        );
        assert_eq!(run(settings, 360, services(3)).await.0, 2);
    }

    #[tokio::test]
    async fn a_group_whose_document_breaks_or_goes_blank_is_still_held_until_it_is_cleanly_removed()
    {
        let (settings, document) = (&mut settings(), |text: &str| {
            Ok(vec![Document {
                author: Author::Deployer,
                name: "/a".into(),
                text: text.into(),
            }])
        });
        run(
            settings,
            0,
            document("groups: [{group: g, hook: h, grace: 1m}]"),
        )
        .await;
        assert_eq!(run(settings, 300, document("groups: [")).await.0, 1);
        assert!(
            matches!(run(settings, 600, document(" ")).await, (1, error) if error.contains("is empty"))
        );
        assert_eq!(
            run(settings, 900, document("groups: []")).await,
            (0, String::new())
        );
    }
}
