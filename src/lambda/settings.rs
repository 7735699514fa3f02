//! Where a function's configuration comes from: `HEADROOM_CONFIG`, `HEADROOM_CONFIG_PATH`, or both.

use std::time::Duration;

use futures::future::join;
use tokio::time::timeout;

use super::environment::variable;
use crate::config::{Author, Config, Document, List};
use crate::failure::{Answer, FailureKind};

/// Parameters that were read are used for this many seconds before they are read again.
const REFRESH_INTERVAL: i64 = 170;
/// While there is a good configuration, the work waits no longer than this for a refresh.
const REFRESH_WAIT: Duration = Duration::from_secs(2);
/// A check for newer parameters is given up after this time.
const CHECK_TIMEOUT: Duration = Duration::from_secs(4);

/// A function's configuration, which is cached between invocations.
pub struct Settings {
    /// The document in `HEADROOM_CONFIG`.
    inline: Option<Document>,
    /// The SSM path in `HEADROOM_CONFIG_PATH`.
    path: Option<String>,
    /// When the parameters in use were read. It is `None` while there are none.
    read_at: Option<i64>,
    /// The documents that were last read from under the path.
    parameters: Vec<Document>,
    /// The configuration that the inline document and the parameters make together.
    config: Config,
}

/// The result of some work that used the configuration.
#[derive(Debug, PartialEq)]
pub struct Outcome<T> {
    pub result: T,
    /// What is wrong with the configuration, or went wrong in reading it.
    pub problems: Vec<String>,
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

    /// Runs `work` with the newest configuration that can be had soon, and reports the problems that concern `list`.
    pub async fn run<T>(
        &mut self,
        read: impl AsyncFn(&str) -> Answer<Vec<Document>>,
        list: List,
        now: i64,
        allowed: Duration,
        work: impl AsyncFnOnce(&Config) -> T,
    ) -> Outcome<T> {
        let mut outcome = match self.path.clone() {
            Some(path) if self.is_refresh_due(now) => {
                self.refresh_and_run(read(&path), now, allowed, work).await
            }
            _ => Outcome {
                result: work(&self.config).await,
                problems: Vec::new(),
            },
        };
        if self.path.is_none() && self.inline.is_none() {
            let problem = "there is no configuration; set HEADROOM_CONFIG or HEADROOM_CONFIG_PATH";
            outcome.problems.push(problem.into());
        }
        let config_problems = self.config.problems_of(list).map(ToString::to_string);
        outcome.problems.extend(config_problems);
        outcome
    }

    /// Waits a short time for `refresh`, and then runs `work`.
    /// A slower refresh goes on beside the work, and takes effect afterwards.
    async fn refresh_and_run<T>(
        &mut self,
        refresh: impl Future<Output = Answer<Vec<Document>>>,
        now: i64,
        allowed: Duration,
        work: impl AsyncFnOnce(&Config) -> T,
    ) -> Outcome<T> {
        let mut refresh = std::pin::pin!(refresh);
        let longest_wait = if self.read_at.is_some() {
            REFRESH_WAIT
        } else {
            allowed / 2
        };
        if let Ok(answer) = timeout(longest_wait, &mut refresh).await {
            let problems = Vec::from_iter(self.accept(answer, now).err());
            let result = work(&self.config).await;
            return Outcome { result, problems };
        }
        let (result, answer) = join(work(&self.config), refresh).await;
        let problems = Vec::from_iter(self.accept(answer, now).err());
        Outcome { result, problems }
    }

    /// Returns true if the parameters have not been read, or were read too long ago.
    pub fn is_refresh_due(&self, now: i64) -> bool {
        self.read_at
            .is_none_or(|at| !(0..REFRESH_INTERVAL).contains(&(now - at)))
    }

    pub fn parameters(&self) -> &[Document] {
        &self.parameters
    }

    /// Reads the parameters, and returns them if they came in time and differ from `known`.
    pub async fn newer_than(
        known: &[Document],
        read: impl AsyncFn(&str) -> Answer<Vec<Document>>,
    ) -> Option<Vec<Document>> {
        let path = variable("HEADROOM_CONFIG_PATH")?;
        match timeout(CHECK_TIMEOUT, read(&path)).await {
            Ok(Ok(parameters)) if parameters != known => Some(parameters),
            _ => None,
        }
    }

    /// Puts parameters that were just read into use.
    pub fn replace(&mut self, parameters: Vec<Document>, now: i64) {
        self.load(&parameters);
        self.read_at = Some(now);
    }

    /// Updates the configuration from SSM's answer. The error describes a read that failed.
    fn accept(&mut self, answer: Answer<Vec<Document>>, now: i64) -> Result<(), String> {
        match answer {
            Ok(documents) => {
                self.replace(documents, now);
                Ok(())
            }
            // SSM has answered that there is nothing, and a new process would go by that too.
            Err(failure) if failure.kind == FailureKind::Missing => {
                self.load(&[]);
                self.read_at = None;
                Err(failure.message)
            }
            Err(failure) if self.read_at.is_some() => Err(format!(
                "{failure}; the last good configuration stays in use"
            )),
            Err(failure) => Err(failure.message),
        }
    }

    /// Builds the configuration from the inline document and these parameters.
    fn load(&mut self, parameters: &[Document]) {
        let documents = [self.inline.as_slice(), parameters].concat();
        let earlier = std::mem::replace(&mut self.config, Config::load(&documents));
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

    /// Runs with this answer from SSM, and returns the number of entries in use and the problems.
    async fn run(
        settings: &mut Settings,
        now: i64,
        answer: Answer<Vec<Document>>,
    ) -> (usize, String) {
        let count = async |config: &Config| config.services.len() + config.held_groups.len();
        let read = async |_: &str| answer.clone();
        let outcome = settings
            .run(read, List::Groups, now, REFRESH_WAIT, count)
            .await;
        (outcome.result, outcome.problems.join(""))
    }

    #[tokio::test]
    async fn a_new_parameter_shows_within_minutes_and_an_outage_keeps_the_last_good_configuration()
    {
        let settings = &mut settings();
        let down = || Err(Failure::other("SSM is down"));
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
        let settings = &mut settings();
        let worked = Notify::new();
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
                .run(read, List::Services, 300, REFRESH_WAIT, work)
                .await,
            Outcome {
                result: 1,
                problems: vec![]
            }
        );
        assert_eq!(run(settings, 360, services(3)).await.0, 2);
    }

    #[tokio::test]
    async fn a_group_whose_document_breaks_or_goes_blank_is_still_held_until_it_is_cleanly_removed()
    {
        let settings = &mut settings();
        let document = |text: &str| {
            Ok(vec![Document {
                author: Author::Deployer,
                name: "/a".into(),
                text: text.into(),
            }])
        };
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
