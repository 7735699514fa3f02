//! Configuration and secrets from SSM Parameter Store, and secrets from Secrets Manager.

use async_trait::async_trait;
use aws_config::Region;
use secrecy::SecretString;

use super::Aws;
use super::call::all_pages;
use super::pacing::{Limit, Stage};
use crate::brokers::Secrets;
use crate::config::{Author, Document};
use crate::failure::{Answer, Failure};

#[async_trait(?Send)]
impl Secrets for Aws {
    /// Reads a parameter by its name or ARN, or a secret by its ARN.
    async fn secret(&self, name: &str) -> Answer<SecretString> {
        let what = &format!("read the secret {name}");
        let text = match name.split(':').collect::<Vec<_>>()[..] {
            ["arn", _, "secretsmanager", region, ..] => {
                let config = aws_sdk_secretsmanager::config::Builder::from(&self.config)
                    .region(Region::new(region.to_owned()));
                let secretsmanager = aws_sdk_secretsmanager::Client::from_conf(config.build());
                let send = || secretsmanager.get_secret_value().secret_id(name).send();
                let answer = self.call(Limit::Other, Stage::Observe, what, send).await?;
                answer.secret_string
            }
            _ => {
                let request = self.ssm.get_parameter().name(name).with_decryption(true);
                let answer = self
                    .call(Limit::Other, Stage::Observe, what, || request.send())
                    .await?;
                answer.parameter.and_then(|parameter| parameter.value)
            }
        };
        text.map(SecretString::from)
            .ok_or_else(|| Failure::other(format!("the secret {name} is binary; store it as text")))
    }
}

impl Aws {
    /// Returns every parameter under a path, in the order of their names. It fails if there is none.
    pub async fn documents(&self, path: &str) -> Answer<Vec<Document>> {
        let path = &format!("/{}", path.trim_matches('/'));
        let mut parameters = all_pages(async |token| {
            let send = || {
                self.ssm
                    .get_parameters_by_path()
                    .path(path)
                    .recursive(true)
                    .with_decryption(true)
                    .set_next_token(token)
                    .send()
            };
            let page = self
                .call(
                    Limit::Other,
                    Stage::Finish,
                    &format!("read the configuration under {path}"),
                    send,
                )
                .await?;
            Ok((page.parameters.unwrap_or_default(), page.next_token))
        })
        .await?;
        parameters.sort_by(|a, b| a.name.cmp(&b.name));
        let documents = parameters.into_iter().filter_map(|parameter| {
            let name = parameter.name?;
            Some(Document {
                author: Author::of_parameter(path, &name),
                name,
                text: parameter.value?,
            })
        });
        let documents: Vec<Document> = documents.collect();
        if documents.is_empty() {
            return Err(Failure::missing(format!(
                "there is no parameter under {path}; add one, such as {path}/services"
            )));
        }
        Ok(documents)
    }
}
