//! The agent's way to AWS. It runs in other people's images, and slim ones have no root certificates.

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
    /// As the SDK's own client, which trusts the system's roots, but with Mozilla's beside them.
    pub(super) async fn in_region(region: &str) -> Self {
        let client = Builder::new().build_with_connector_fn(|settings, runtime| {
            let pem = |root| {
                format!(
                    "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
                    BASE64_STANDARD.encode(root)
                )
            };
            let roots = TrustStore::default()
                .with_pem_certificate(String::from_iter(TLS_SERVER_ROOT_CERTS.iter().map(pem)));
            let tls = TlsContext::builder()
                .with_trust_store(roots)
                .build()
                .expect("the roots are built in");
            let mut connector = Connector::builder()
                .tls_provider(Provider::Rustls(CryptoMode::AwsLc))
                .tls_context(tls);
            connector
                .set_connector_settings(settings.cloned())
                .set_sleep_impl(runtime.and_then(|runtime| runtime.sleep_impl()));
            connector.proxy_config(ProxyConfig::from_env()).build()
        });
        let mut loader = aws_config::from_env()
            .region(Region::new(region.to_owned()))
            .http_client(client);
        // The SDK would prefer keys in the environment, but in a task those are the application's.
        let has_task_role = ["RELATIVE", "FULL"].iter().any(|form| {
            std::env::var_os(format!("AWS_CONTAINER_CREDENTIALS_{form}_URI"))
                .is_some_and(|uri| !uri.is_empty())
        });
        if has_task_role {
            loader = loader.credentials_provider(EcsCredentialsProvider::builder().build());
        }
        Self::new(loader, ATTEMPT).await
    }
}
