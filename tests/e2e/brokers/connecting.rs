//! Secrets and TLS as people really set them up.

use std::path::Path;

use super::redis::{allow, command};
use super::{PASSWORD, Shop};
use crate::cli::headroom;
use crate::support::lambda::{Function, SCALER};
use crate::support::servers::{Server, certificates, free_port, redis, redis_with, run};

/// With one job waiting, and the port for TLS.
fn with_tls(folder: &Path, name: &str, flags: &[&str]) -> (Server, String) {
    let port = free_port().to_string();
    let [certificate, key] =
        ["pem", "key"].map(|end| folder.join(format!("{name}.{end}")).display().to_string());
    let files = [
        "--tls-port",
        &port,
        "--tls-cert-file",
        &certificate,
        "--tls-key-file",
        &key,
        "--tls-ca-cert-file",
        &certificate,
    ];
    let server = redis_with("redis-server", &[&files[..], flags].concat());
    allow(&server, PASSWORD);
    command(&server, &["LPUSH", "queue:jobs", "{}"]);
    (server, port)
}

fn shop(scheme: &str, port: &str, ca: Option<&Path>) -> Shop {
    let keys =
        format!("kind: sidekiq, url: '{scheme}://headroom@127.0.0.1:{port}', secret: /secret");
    let shop = Shop::new(&(keys + if ca.is_some() { ", ca: /ca" } else { "" }));
    shop.account
        .state()
        .parameters
        .extend(ca.map(|file| ("/ca".into(), std::fs::read_to_string(file).unwrap())));
    shop
}

#[test]
#[ignore = "needs Redis"]
fn only_a_server_that_the_user_vouches_for_is_trusted_and_each_failure_names_its_remedy() {
    let folder = certificates();
    let (folder, file) = (folder.path(), |name: &str| folder.path().join(name));
    for name in ["own", "other"] {
        let line = format!(
            "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=redis -keyout {name}.key -out {name}.pem"
        );
        run(&["sh", "-c", &line], folder);
    }
    for (name, ca) in [("server", "ca.pem"), ("own", "own.pem")] {
        let (_server, port) = with_tls(folder, name, &["--tls-auth-clients", "no"]);
        shop("rediss", &port, Some(&file(ca))).reads(1, 0);
        shop("rediss", &port, None)
            .run("plan")
            .fails_in_one_sentence("name that with ca");
        shop("rediss", &port, Some(&file("other.pem")))
            .run("plan")
            .fails_in_one_sentence("ca does not vouch");
        shop("redis", &port, None)
            .run("plan")
            .fails_in_one_sentence("write rediss://");
    }
    let (_server, port) = with_tls(folder, "own", &[]);
    shop("rediss", &port, Some(&file("own.pem")))
        .run("plan")
        .fails_in_one_sentence("client certificate");
}

#[test]
#[ignore = "needs Redis"]
fn a_secret_may_hold_the_applications_whole_url() {
    let server = redis();
    allow(&server, "s3cr@t");
    command(&server, &["-n", "2", "LPUSH", "queue:jobs", "{}"]);
    let whole = format!("redis://headroom:s3cr%40t@127.0.0.1:{}/2\n", server.port);
    for keys in [String::new(), format!(", url: '{}/2'", server.url)] {
        let shop = Shop::new(&format!("kind: sidekiq, secret: /url{keys}"));
        shop.account
            .state()
            .parameters
            .insert("/url".into(), whole.clone());
        shop.reads(1, 0);
    }
}

/// Returns true if a client has sent this Redis a password, right or wrong.
fn has_seen_a_login(server: &Server) -> bool {
    command(server, &["INFO", "commandstats"]).contains("cmdstat_auth")
}

#[test]
#[ignore = "needs Redis"]
fn a_teams_document_sends_a_secret_only_to_the_server_that_it_names() {
    let (meant, other) = (redis(), redis());
    allow(&meant, "hunter2");
    command(&meant, &["LPUSH", "queue:jobs", "{}"]);
    let whole = format!("redis://headroom:hunter2@127.0.0.1:{}", meant.port);
    let stored = |parameter: &str, server: &Server, secret: &str| {
        let url = format!("redis://headroom@127.0.0.1:{}", server.port);
        let shop = Shop::new(&format!("kind: sidekiq, url: '{url}', secret: /secret"));
        shop.account.state().parameters.extend([
            (parameter.into(), shop.config.clone()),
            ("/secret".into(), secret.into()),
        ]);
        shop.account
    };

    for (parameter, secret, fault) in [
        ("/h/teams/b/brokers/b", "hunter2", "names no server"),
        ("/h/payments", &whole, "another host or port"),
    ] {
        let account = stored(parameter, &other, secret);
        let mut scaler = Function::start(SCALER, &account.url, &[("HEADROOM_CONFIG_PATH", "/h")]);
        let mut outputs = vec![format!("{:?}", scaler.scheduled().log)];
        for words in ["check", "plan", "status"] {
            let run = headroom(&account, &format!("{words} --config-path /h"));
            assert!(words == "status" || !run.succeeded, "{run:?}");
            outputs.push(format!("{run:?}"));
        }
        assert!(
            outputs[..3].iter().all(|output| output.contains(fault)),
            "{outputs:?}"
        );
        assert!(!outputs.concat().contains("hunter2"));
    }
    assert!(!has_seen_a_login(&other));

    for (parameter, secret) in [
        ("/h/teams/b/brokers/b", &whole[..]),
        ("/h/brokers/b", "hunter2"),
    ] {
        let plan = headroom(
            &stored(parameter, &meant, secret),
            "plan --json --config-path /h",
        )
        .json();
        assert_eq!(plan["services"][0]["situation"]["depth"]["visible"], 1);
    }
    assert!(has_seen_a_login(&meant));
}

#[test]
#[ignore = "needs Redis"]
fn discover_uses_a_password_that_it_found_only_if_it_is_asked_to() {
    for form in [
        "redis://headroom:hunter2@HOST",
        "redis://:hunter2@HOST",
        "redis://hunter2@HOST",
        "redis://HOST/0?password=hunter2",
    ] {
        let server = redis();
        let account = Shop::new("kind: sidekiq").account;
        let url = form.replace("HOST", &format!("127.0.0.1:{}", server.port));
        account
            .state()
            .services
            .get_mut("worker")
            .unwrap()
            .variables = vec![("REDIS_URL", url)];
        headroom(&account, "discover").says("not used: prod/worker. To ask it");
        assert!(!has_seen_a_login(&server), "{form}");
        let run = headroom(&account, "discover --log-in");
        assert!(has_seen_a_login(&server), "{form}");
        assert!(!format!("{run:?}").contains("hunter2"));
    }
}
