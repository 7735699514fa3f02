#[cfg(target_os = "linux")]
fn main() -> std::process::ExitCode {
    headroom::run_agent()
}

#[cfg(not(target_os = "linux"))]
fn main() -> Result<(), &'static str> {
    Err("headroom-agent runs on Linux alone")
}
