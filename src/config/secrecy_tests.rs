//! A password is planted in every position of a document that uses every kind of entry.

use proptest::prelude::*;

use super::testing::load;

const DOCUMENT: &str = "
defaults: { cluster: prod , max_tasks: 9 }
pools: [ { pool: db , max_tasks: 20 } ]
brokers:
- { broker: jobs , kind: sidekiq , url: 'redis://jobs' , secret: /jobs , ca: /ca , prefix: shop }
- { broker: seen , kind: cloudwatch , namespace: N , waiting: W }
services:
- { service: a , owner: team , broker: jobs , queue: [ { name: mail , max_wait: 5s } , bulk ] , pool: db , container: app }
- { service: b , queue: b , dead_letter_queue: dead , scale_in_guard: idle , overflow_to: { service: c , max_tasks: 3 } }
- { group: g , queue: g , schedules: [ { cron: '@daily' , duration: 1h , time_zone: UTC , min_tasks: 1 } ] }
groups: [ { group: g , hook: h , ecs_cluster: prod , ignore_tasks: [ x ] , pid_file: /a , process: p , signal: TERM } ]
";

/// `#` stands for the password.
const FORMS: [&str; 13] = [
    "redis://:#@jobs/0",
    "'amqps://app:#@mq:5671/shop'",
    "'https://app:#@sqs.us-east-1.amazonaws.com/123456789012/jobs'",
    "'redis://:x/#@jobs'",
    "redis://:x,#,y@jobs",
    "'host=db password=#'",
    "'app:#@jobs:6379'",
    "'/run/a password=#'",
    "{ password: # }",
    "[ 'redis://:#@jobs' ]",
    "*#",
    "!# x",
    "{ #: 1, #: 2 }",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 2, ..crate::seeded_cases() })]

    #[test]
    fn a_password_is_neither_shown_in_a_problem_nor_kept_in_a_setting(secret in "[A-Z][a-z]{5}[0-9]{3}[A-Za-z0-9]{6}") {
        prop_assert_eq!(load(DOCUMENT).problems, []);
        let words: Vec<&str> = DOCUMENT.split(' ').collect();
        for (position, form) in (0..words.len()).flat_map(|position| FORMS.map(|form| (position, form))) {
            let planted = form.replace('#', &secret) + if words[position].ends_with(':') { ":" } else { "" };
            let text = [&words[..position], &[&planted[..]], &words[position + 1..]].concat().join(" ");
            let all = format!("{:?}", load(&text));
            // What a comma cuts out of a password is a plain name, if it lands in a list of names.
            let became_a_name = form.contains(",#,") && load(&text).problems.is_empty();
            prop_assert!(became_a_name || !all.contains(&secret), "{planted} for {}: {all}", words[position]);
        }
    }
}
