//! Secrets and TLS as people really set them up.

use std::path::Path;

use super::redis::{allow, command};
use super::{PASSWORD, Shop};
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
