//! A blocking HTTP client for the API server and the operator. It serves where a `kubectl` for each look would cost too much.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Result, ensure};
use reqwest::{Certificate, Client, Method, RequestBuilder};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

/// The token of the cluster's administrator.
pub const ADMIN_TOKEN: &str = "admin";

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());

/// The API server, as its administrator calls it.
#[derive(Clone)]
pub struct Api {
    pub url: Arc<str>,
    client: Client,
}

impl Api {
    pub fn new(port: u16, ca: &[u8]) -> Self {
        // This fails only if a provider has been installed already.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let client = Client::builder()
            .tls_certs_only([Certificate::from_pem(ca).unwrap()])
            .no_proxy()
            .timeout(Duration::from_secs(30));
        Self {
            url: format!("https://127.0.0.1:{port}").into(),
            client: client.build().unwrap(),
        }
    }

    pub fn get_text(&self, path: &str) -> Result<String> {
        send(self.request(Method::GET, path))
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.get_text(path)?)?)
    }

    pub fn create(&self, path: &str, object: &Value) -> Result<()> {
        self.write(Method::POST, path, "application/json", object)
    }

    pub fn patch(&self, path: &str, patch: &Value) -> Result<()> {
        self.write(Method::PATCH, path, "application/merge-patch+json", patch)
    }

    pub fn delete(&self, path: &str) -> Result<()> {
        send(self.request(Method::DELETE, path)).map(drop)
    }

    /// Reads a page of another server on loopback, which gets no token.
    pub fn get_page(&self, port: u16, path: &str) -> Result<String> {
        send(self.client.get(format!("http://127.0.0.1:{port}{path}")))
    }

    fn write(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Result<()> {
        let request = self
            .request(method, path)
            .header("content-type", content_type);
        send(request.body(body.to_string())).map(drop)
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client
            .request(method, format!("{}{path}", self.url))
            .bearer_auth(ADMIN_TOKEN)
    }
}

fn send(request: RequestBuilder) -> Result<String> {
    RUNTIME.block_on(async {
        let response = request.send().await?;
        let status = response.status();
        let body = response.text().await?;
        ensure!(status.is_success(), "{status}: {body}");
        Ok(body)
    })
}

/// Returns the values in a page of Prometheus metrics whose series has this name and contains all of `labels`.
pub fn metric_values(page: &str, name: &str, labels: &[&str]) -> Vec<f64> {
    page.lines()
        .filter(|line| line.split(['{', ' ']).next() == Some(name))
        .filter(|line| labels.iter().all(|label| line.contains(label)))
        .map(|line| line.rsplit(' ').next().unwrap().parse().unwrap())
        .collect()
}
