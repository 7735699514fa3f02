//! Real servers on loopback, each with a port and a folder of its own.

use std::net::{TcpListener, TcpStream};
use std::process::Stdio;

use tempfile::TempDir;

use super::{NOWHERE, Running, sealed, wait_until};

pub struct Server {
    pub url: String,
    _process: Running,
    _folder: TempDir,
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// The last argument is followed by the port.
fn start(scheme: &str, words: &[&str]) -> Server {
    let (port, folder) = (free_port(), TempDir::new().unwrap());
    let mut command = sealed(words[0], NOWHERE);
    command.env("PATH", std::env::var_os("PATH").unwrap()).args(&words[1..]).arg(port.to_string());
    let process = Running(command.current_dir(&folder).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    wait_until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
    Server { url: format!("{scheme}://127.0.0.1:{port}"), _process: process, _folder: folder }
}

/// A stand-in for AWS that others wrote.
pub fn moto() -> Server {
    start("http", &["moto_server", "--host", "127.0.0.1", "--port"])
}

pub fn redis() -> Server {
    start("redis", &["redis-server", "--bind", "127.0.0.1", "--save", "", "--port"])
}
