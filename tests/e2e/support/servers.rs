//! Real servers on loopback, each with a port and a folder of its own.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;
use tempfile::TempDir;

use super::{NOWHERE, Running, sealed, wait_until};

pub struct Server {
    pub url: String,
    pub port: u16,
    _process: Running,
    _folder: TempDir,
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}

/// In a PID namespace, so that its children end with it, and as a plain user, which Postgres insists on.
pub fn contained(words: &[&str]) -> Command {
    let mut command = sealed("unshare", NOWHERE);
    command
        .args([
            "--map-user=1000",
            "--map-group=1000",
            "--pid",
            "--fork",
            "--kill-child",
        ])
        .args(words);
    command
        .env("PATH", std::env::var_os("PATH").unwrap())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command
}

/// Returns what it printed.
#[track_caller]
pub fn run(words: &[&str], folder: &Path) -> String {
    let output = contained(words)
        .current_dir(folder)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .output()
        .unwrap();
    assert!(output.status.success(), "{words:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn serve(mut command: Command, url: String, port: u16, folder: TempDir) -> Server {
    let process = Running(command.current_dir(&folder).spawn().unwrap());
    wait_until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
    Server {
        url,
        port,
        _process: process,
        _folder: folder,
    }
}

/// The last word is followed by the port.
fn start(scheme: &str, words: &[&str]) -> Server {
    let port = free_port();
    let command = contained(&[words, &[&port.to_string()]].concat());
    serve(
        command,
        format!("{scheme}://127.0.0.1:{port}"),
        port,
        TempDir::new().unwrap(),
    )
}

/// A stand-in for AWS that others wrote.
pub fn moto() -> Server {
    start("http", &["moto_server", "--host", "127.0.0.1", "--port"])
}

/// One that can delete the trial's stack.
pub fn moto_for_the_trial() -> Server {
    let script = super::project_file("tests/trial/serve_moto.py");
    start(
        "http",
        &[
            "python3",
            script.to_str().unwrap(),
            "--host",
            "127.0.0.1",
            "--port",
        ],
    )
}

pub fn redis() -> Server {
    redis_with("redis-server", &[])
}

pub fn redis_with(program: &str, flags: &[&str]) -> Server {
    start(
        "redis",
        &[
            &[program, "--bind", "127.0.0.1", "--save", ""],
            flags,
            &["--port"],
        ]
        .concat(),
    )
}

/// A folder with `ca.pem`, and with `server.pem` and `server.key` for 127.0.0.1.
pub fn certificates() -> TempDir {
    let folder = TempDir::new().unwrap();
    let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    let server = "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let script = format!(
        "{new} -subj /CN=ca -keyout ca.key -out ca.pem && {new} -subj /CN=server -keyout server.key -out server.pem {server}"
    );
    run(&["sh", "-c", &script], folder.path());
    folder
}

/// With TLS. Its owner `app` needs no password, and everyone else does.
pub fn postgres(certificates: &Path) -> Server {
    let (port, folder) = (free_port(), TempDir::new().unwrap());
    run(
        &["initdb", "--username=app", "--no-sync", "--pgdata=data"],
        folder.path(),
    );
    std::fs::write(
        folder.path().join("data/pg_hba.conf"),
        "host all app all trust\nhostssl all all all scram-sha-256\n",
    )
    .unwrap();
    let [certificate, key] = ["pem", "key"].map(|end| {
        certificates
            .join(format!("server.{end}"))
            .display()
            .to_string()
    });
    let mut command = contained(&[
        "postgres",
        "-D",
        "data",
        "-h",
        "127.0.0.1",
        "-k",
        "",
        "-F",
        "--ssl=on",
        "--autovacuum=off",
        "-p",
        &port.to_string(),
    ]);
    command.args([
        format!("--ssl_cert_file={certificate}"),
        format!("--ssl_key_file={key}"),
    ]);
    let server = serve(
        command,
        format!("postgres://app@127.0.0.1:{port}/postgres"),
        port,
        folder,
    );
    wait_until(|| {
        contained(&["pg_isready", "-d", &server.url])
            .status()
            .unwrap()
            .success()
    });
    server
}

/// Its `url` is for AMQP, and its `port` is that of the management API, where `headroom` may only monitor.
pub fn rabbitmq(password: &str) -> Server {
    let ([port, amqp, peers, epmd], folder) =
        ([(); 4].map(|()| free_port()), TempDir::new().unwrap());
    let may = |user, what| json!({ "user": user, "vhost": "a/shop", "configure": what, "write": what, "read": what });
    let definitions = json!({
        "vhosts": [{ "name": "a/shop" }],
        "users": [{ "name": "app", "password": "app", "tags": "" }, { "name": "headroom", "password": password, "tags": "monitoring" }],
        "permissions": [may("app", ".*"), may("headroom", "^$")],
    });
    let here = folder.path().display();
    let settings = format!(
        "listeners.tcp.1 = 127.0.0.1:{amqp}\nmanagement.tcp.ip = 127.0.0.1\nmanagement.tcp.port = {port}\n\
         distribution.listener.interface = 127.0.0.1\ncollect_statistics_interval = 500\nload_definitions = {here}/users.json\n"
    );
    for (file, text) in [
        ("users.json", definitions.to_string()),
        ("rabbitmq.conf", settings),
        ("plugins", "[rabbitmq_management].".into()),
    ] {
        std::fs::write(folder.path().join(file), text).unwrap();
    }
    let mut command = contained(&["/usr/lib/rabbitmq/bin/rabbitmq-server"]);
    let files = [
        ("CONFIG_FILE", "rabbitmq.conf"),
        ("ENABLED_PLUGINS_FILE", "plugins"),
        ("MNESIA_BASE", "data"),
        ("LOG_BASE", "log"),
    ];
    command
        .envs(files.map(|(name, file)| (format!("RABBITMQ_{name}"), folder.path().join(file))))
        .env("HOME", folder.path());
    command.envs([
        ("RABBITMQ_DIST_PORT", peers.to_string()),
        ("ERL_EPMD_PORT", epmd.to_string()),
    ]);
    command.envs([
        ("ERL_EPMD_ADDRESS", "127.0.0.1"),
        ("RABBITMQ_NODENAME", "rabbit@localhost"),
        ("LANG", "C.UTF-8"),
    ]);
    let server = serve(
        command,
        format!("amqp://app:app@127.0.0.1:{amqp}/a%2Fshop"),
        port,
        folder,
    );
    wait_until(|| TcpStream::connect(("127.0.0.1", amqp)).is_ok());
    server
}
