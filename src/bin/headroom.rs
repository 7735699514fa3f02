#[tokio::main(flavor = "current_thread")]
async fn main() -> std::process::ExitCode {
    headroom::run_cli().await
}
