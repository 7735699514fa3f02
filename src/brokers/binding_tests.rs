//! What a team's entry can do with a secret, from the document to the login.

use async_trait::async_trait;
use secrecy::SecretString;

use super::Secrets;
use super::login::Login;
use crate::config::{Author, Config, Document};
use crate::failure::Answer;

/// An account in which every secret holds this text.
struct FixedSecret<'a>(&'a str);

#[async_trait(?Send)]
impl Secrets for FixedSecret<'_> {
    async fn secret(&self, _: &str) -> Answer<SecretString> {
        Ok(self.0.into())
    }
}

/// Returns the host that would get the password, or the error. The service stands in the last of the documents.
async fn recipient(brokers: &[(Author, &str)], secret: &str) -> Result<String, String> {
    let document = |(author, keys): &(Author, &str)| Document {
        name: format!("{author:?}"),
        text: format!("brokers: [{{broker: b, {keys}}}]\n"),
        author: *author,
    };
    let mut documents = Vec::from_iter(brokers.iter().map(document));
    documents.last_mut().unwrap().text +=
        "services: [{cluster: c, service: s, broker: b, queue: q, max_tasks: 1}]";
    let config = Config::load(&documents);
    assert_eq!(config.problems, []);
    let server = config.services[0].source().server().unwrap();
    match Login::to(server, &FixedSecret(secret)).await {
        Ok(login) => Ok(login.host()),
        Err(failure) => Err(failure.message),
    }
}

const REDIS: &str = "kind: sidekiq, secret: /s";
const POSTGRES: &str = "kind: postgres, query: oban, secret: /s";
const RABBITMQ: &str = "kind: rabbitmq, secret: /s";
const RDS_SECRET: &str =
    r#"{"username": "app", "password": "hunter2", "host": "own", "port": 5432, "token": "t"}"#;

#[tokio::test]
async fn only_the_deployer_can_send_a_secret_elsewhere_or_less_safely() {
    let redis = "rediss://:hunter2@own";
    let postgres = "postgres://app:hunter2@own/shop";
    let amqp = "amqps://app:hunter2@own";
    for (kind, keys, secret, fault) in [
        (REDIS, "url: 'rediss://other'", "hunter2", "names no server"),
        (
            REDIS,
            "url: 'rediss://other'",
            r#"{"password": "hunter2"}"#,
            "names no server",
        ),
        (REDIS, "url: 'rediss://other'", redis, "another host"),
        (REDIS, "url: 'rediss://own@other'", redis, "another host"),
        (REDIS, "url: 'rediss://own.other'", redis, "another host"),
        (REDIS, "url: 'rediss://own:6380'", redis, "or port"),
        (REDIS, "url: 'redis://own'", redis, "without TLS"),
        (REDIS, "url: 'redis://own:5432'", RDS_SECRET, "without TLS"),
        (REDIS, "ca: /mine", redis, "does not hold the ca"),
        (
            POSTGRES,
            "url: 'postgres://other'",
            RDS_SECRET,
            "another host",
        ),
        (
            POSTGRES,
            "url: 'postgres://own?sslmode=disable'",
            RDS_SECRET,
            "without TLS",
        ),
        (
            POSTGRES,
            "url: 'postgres://own?ssl%6dode=disable'",
            postgres,
            "without TLS",
        ),
        (
            POSTGRES,
            "url: 'postgres://own?sslmode=prefer'",
            postgres,
            "without TLS",
        ),
        (
            "kind: postgres, query: oban",
            "secret: '/s#token', url: 'postgres://own'",
            RDS_SECRET,
            "names no server",
        ),
        (RABBITMQ, "url: 'https://other'", amqp, "another host"),
        (RABBITMQ, "url: 'https://own:8443'", amqp, "or port"),
        (RABBITMQ, "url: 'http://own:15672'", amqp, "without TLS"),
        (
            RABBITMQ,
            "url: 'http://own:443'",
            "https://app:hunter2@own",
            "without TLS",
        ),
    ] {
        let keys = format!("{kind}, {keys}");
        let error = recipient(&[(Author::Team, &keys)], secret)
            .await
            .unwrap_err();
        assert!(
            error.contains(fault) && !error.contains("hunter2"),
            "{keys}: {error}"
        );
        assert!(
            recipient(&[(Author::Deployer, &keys)], secret)
                .await
                .is_ok(),
            "{keys}"
        );
    }
}

#[tokio::test]
async fn a_team_can_use_a_secret_with_the_server_that_it_names() {
    for (kind, keys, secret) in [
        (REDIS, "prefix: shop", "redis://:hunter2@own"),
        (REDIS, "url: 'rediss://own:6379/2'", "redis://:hunter2@OWN"),
        (
            "kind: sidekiq",
            "secret: '/s#url', ca: '/s#ca'",
            r#"{"url": "rediss://:p@own", "ca": "PEM"}"#,
        ),
        ("kind: sidekiq", "url: 'redis://own', ca: /mine", "PEM"),
        (POSTGRES, "url: 'postgres://own/shop'", RDS_SECRET),
        (
            POSTGRES,
            "url: 'postgres://own?sslmode=disable'",
            "postgres://app:p@own?sslmode=disable",
        ),
        (
            RABBITMQ,
            "url: 'https://own/shop'",
            "amqps://app:hunter2@own:5671",
        ),
        (
            RABBITMQ,
            "url: 'http://own:8080'",
            "http://app:hunter2@own:8080",
        ),
    ] {
        let keys = format!("{kind}, {keys}");
        assert_eq!(
            recipient(&[(Author::Team, &keys)], secret).await.as_deref(),
            Ok("own"),
            "{keys}"
        );
    }
}

#[tokio::test]
async fn a_team_can_repeat_the_deployers_entry_but_not_change_its_server() {
    let deployer_keys = format!("{REDIS}, url: 'rediss://own'");
    for (keys, is_allowed) in [
        ("url: 'rediss://own', prefix: shop", true),
        ("url: 'rediss://other'", false),
        ("url: 'redis://own'", false),
        ("url: 'rediss://own', ca: /mine", false),
    ] {
        let team_keys = format!("{REDIS}, {keys}");
        let brokers = [
            (Author::Deployer, &deployer_keys[..]),
            (Author::Team, &team_keys),
        ];
        assert_eq!(
            recipient(&brokers, "hunter2").await.is_ok(),
            is_allowed,
            "{keys}"
        );
    }
}
