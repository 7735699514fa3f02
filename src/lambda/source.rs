//! Where a function's configuration comes from: `HEADROOM_CONFIG`, `HEADROOM_CONFIG_PATH`, or both.

use super::variable;
use crate::config::{Config, Document, List};
use crate::failure::Answer;

/// Seconds for which parameters are not read again.
const REFRESH: i64 = 170;

pub struct Source {
    inline: Option<Document>,
    path: Option<String>,
    read_at: Option<i64>,
    pub config: Config,
}

impl Source {
    pub fn from_env() -> Self {
        let inline = variable("HEADROOM_CONFIG").map(|text| Document { name: "HEADROOM_CONFIG".into(), text });
        Self { config: Config::load(inline.as_slice()), inline, path: variable("HEADROOM_CONFIG_PATH"), read_at: None }
    }

    /// Brings the configuration up to date, and returns what is wrong with it or with reading it.
    pub async fn refresh(
        &mut self,
        read: impl AsyncFn(&str) -> Answer<Vec<Document>>,
        list: List,
        now: i64,
    ) -> Vec<String> {
        let mut errors = Vec::new();
        match &self.path {
            None if self.inline.is_none() => {
                errors.push("there is no configuration; set HEADROOM_CONFIG or HEADROOM_CONFIG_PATH".into())
            }
            Some(path) if self.read_at.is_none_or(|at| !(0..REFRESH).contains(&(now - at))) => match read(path).await {
                Ok(documents) => {
                    self.config = Config::load(&[self.inline.as_slice(), &documents].concat());
                    self.read_at = Some(now);
                }
                Err(failure) if self.read_at.is_some() => {
                    errors.push(format!("{failure}; the last good configuration stays in use"))
                }
                Err(failure) => errors.push(failure.message),
            },
            _ => {}
        }
        errors.extend(self.config.problems_of(list).map(ToString::to_string));
        errors
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::failure::Failure;

    #[test]
    fn a_new_parameter_shows_within_minutes_and_an_outage_keeps_the_last_good_configuration() {
        let mut source =
            Source { inline: None, path: Some("/headroom".into()), read_at: None, config: Config::default() };
        let mut refresh = |now, parameters: Option<usize>| {
            let document = |n| Document {
                name: format!("/headroom/{n}"),
                text: format!("services: [{{cluster: c, service: s{n}, queue: q{n}, max_tasks: 1}}]"),
            };
            let read =
                async |_: &str| Ok((0..parameters.ok_or(Failure::other("SSM is down"))?).map(document).collect());
            let errors = source.refresh(read, List::Services, now).now_or_never().unwrap();
            (source.config.services.len(), errors.join(""))
        };
        assert_eq!(refresh(0, None), (0, "SSM is down".into()));
        assert_eq!([refresh(60, Some(1)).0, refresh(120, Some(2)).0, refresh(240, Some(2)).0], [1, 1, 2]);
        assert_eq!(refresh(420, None), (2, "SSM is down; the last good configuration stays in use".into()));
        assert_eq!(refresh(480, Some(3)), (3, String::new()));
    }
}
