//! What a worker's command line says. It may hold a password anywhere, so only the values of flags that are known to
//! name queues leave this file, and only if they look like names.

use crate::command_line::{SIDEKIQ, arguments_of, values};
use crate::config::limits::CONCURRENCY;
use crate::redact;

#[derive(Debug, PartialEq)]
pub struct Worker {
    /// The kind of broker that it may use.
    pub kind: &'static str,
    /// Empty where the command does not tell.
    pub queues: Vec<String>,
    pub concurrency: Option<u32>,
}

/// Without a flag, the queues are in a file that cannot be seen from here, so none is assumed.
pub fn worker(words: &[String]) -> Option<Worker> {
    let (kind, own, queue_flags) = match (
        arguments_of(SIDEKIQ.programs, words),
        arguments_of(&["celery"], words),
    ) {
        (Some(own), _) => ("sidekiq", own, ["-q", "--queue"]),
        // Celery's own -q means quiet.
        (_, Some(own)) if own.contains(&"worker") => ("celery", own, ["-Q", "--queues"]),
        _ => return None,
    };
    let lists = values(&own, &queue_flags);
    let is_list = |list: &&&str| !list.starts_with('-') && list.split(',').all(redact::is_word);
    // Sidekiq writes a weight after the name.
    let is_weight = |name: &&str| kind == "sidekiq" && name.parse::<u32>().is_ok();
    let names = lists
        .iter()
        .filter(is_list)
        .flat_map(|list| list.split(','))
        .filter(|name| !is_weight(name));
    let concurrency = values(&own, &["-c", "--concurrency"])
        .last()
        .and_then(|jobs| jobs.parse().ok());
    Some(Worker {
        kind,
        queues: names.map(String::from).collect(),
        concurrency: concurrency.filter(|jobs| CONCURRENCY.contains(jobs)),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn words(line: &str) -> Vec<String> {
        line.split(' ').map(String::from).collect()
    }

    #[test]
    fn each_framework_has_its_own_flags() {
        for (line, queues) in [
            (
                "celery -A shop worker -q --broker=redis://:hunter2@jobs",
                &[][..],
            ),
            (
                "celery -A shop worker -Q mail,bulk --queues='low'",
                &["mail", "bulk", "low"],
            ),
            (
                "sh -c curl -q hunter2 && bundle exec sidekiq -q critical,2 -qdefault; mysql -q hunter2",
                &["critical", "default"],
            ),
            ("sidekiq -q mail&&redis-cli -q hunter2", &["mail"]),
            ("bin/sidekiq -q $QUEUE -q app:hunter2", &[]),
        ] {
            assert_eq!(worker(&words(line)).unwrap().queues, queues, "{line}");
        }
        assert_eq!(worker(&words("celery -A shop beat")), None);
        let stated = [
            "sh -c sidekiq -c 10",
            "celery worker --concurrency=4",
            "sidekiq -C sidekiq.yml",
            "sidekiq -c $N",
        ];
        assert_eq!(
            stated.map(|line| worker(&words(line)).unwrap().concurrency),
            [Some(10), Some(4), None, None]
        );
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn a_password_anywhere_in_a_command_stays_there(
            line in prop::sample::select(&["celery -A shop worker -q -Q mail -c 4", "bundle exec sidekiq -q mail,2 -q -C a.yml"][..]),
            form in prop::sample::select(&["redis://:#@jobs/0", "--broker=amqp://app:#@mq", "-b redis://:x,#,y@jobs", "PASSWORD=#", "--password #"][..]),
            secret in "[A-Za-z0-9]{16}",
        ) {
            for position in 0..=words(line).len() {
                let mut planted = words(line);
                planted.splice(position..position, words(&form.replace('#', &secret)));
                let found = format!("{:?}", worker(&planted));
                prop_assert!(!found.contains(&secret), "{found}");
            }
        }
    }
}
