//! Builds the agent's client for AWS. The agent runs in other people's images, which may lack root certificates, and
//! whose environment may hold the application's keys.

use aws_config::Region;
use aws_config::ecs::EcsCredentialsProvider;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};
use aws_smithy_http_client::{Builder, Connector};
use base64::prelude::{BASE64_STANDARD, Engine};
use webpki_root_certs::TLS_SERVER_ROOT_CERTS;

use super::{ATTEMPT, Aws};

impl Aws {
    /// Returns a client for this region that brings its own root certificates, and in a task acts as the task's role.
    pub(super) async fn in_region(region: &str) -> Self {
        let client = Builder::new().build_with_connector_fn(|settings, runtime| {
            let mut connector = Connector::builder()
                .tls_provider(Provider::Rustls(CryptoMode::AwsLc))
                .tls_context(tls_with_built_in_roots());
            connector
                .set_connector_settings(settings.cloned())
                .set_sleep_impl(runtime.and_then(|runtime| runtime.sleep_impl()));
            connector.proxy_config(ProxyConfig::from_env()).build()
        });
        let mut loader = aws_config::from_env()
            .region(Region::new(region.to_owned()))
            .http_client(client);
        // The SDK would prefer keys in the environment, but in a task those are the application's.
        if has_task_role() {
            loader = loader.credentials_provider(EcsCredentialsProvider::builder().build());
        }
        Self::new(loader, ATTEMPT).await
    }
}

/// Returns TLS settings that trust Mozilla's root certificates as well as the system's.
fn tls_with_built_in_roots() -> TlsContext {
    let mut pem = String::new();
    for root in TLS_SERVER_ROOT_CERTS {
        let encoded = BASE64_STANDARD.encode(root);
        pem += &format!("-----BEGIN CERTIFICATE-----\n{encoded}\n-----END CERTIFICATE-----\n");
    }
    TlsContext::builder()
        .with_trust_store(TrustStore::default().with_pem_certificate(pem))
        .build()
        .expect("the roots are built in")
}

/// Returns true if ECS has set a variable that says where to get the credentials of the task's role.
fn has_task_role() -> bool {
    [
        "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    ]
    .iter()
    .any(|name| std::env::var_os(name).is_some_and(|uri| !uri.is_empty()))
}
