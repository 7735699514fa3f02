//! The metrics and the health probes, over HTTP.

use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::context::Context;

/// A connection serves one request, within this time.
const TIME_LIMIT: Duration = Duration::from_secs(10);
const MOST_CONNECTIONS: usize = 64;
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn serve(listener: TcpListener, context: Rc<Context>) {
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= MOST_CONNECTIONS {
            connections.join_next().await;
        }
        let Ok((stream, _)) = listener.accept().await else {
            // The process is out of file descriptors, and some will soon be free.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let context = context.clone();
        connections.spawn_local(async move {
            let service =
                service_fn(async |request| Ok::<_, Infallible>(answer(&request, &context)));
            let connection = http1::Builder::new()
                .keep_alive(false)
                .serve_connection(TokioIo::new(stream), service);
            let _ = timeout(TIME_LIMIT, connection).await;
        });
    }
}

fn answer(request: &Request<Incoming>, context: &Context) -> Response<Full<Bytes>> {
    let (status, content_type, body) = match request.uri().path() {
        "/metrics" => (StatusCode::OK, OPEN_METRICS, context.metrics.text()),
        "/readyz" if !context.cluster.is_current() => (
            StatusCode::SERVICE_UNAVAILABLE,
            "text/plain",
            "the cluster cannot be watched; read the log\n".into(),
        ),
        "/healthz" | "/readyz" => (StatusCode::OK, "text/plain", "ok\n".into()),
        _ => (
            StatusCode::NOT_FOUND,
            "text/plain",
            "there are /metrics, /healthz and /readyz\n".into(),
        ),
    };
    let response = Response::builder()
        .status(status)
        .header("Content-Type", content_type);
    response
        .body(body.into())
        .expect("the status and the header are valid")
}
