//! Configuration and secrets from SSM Parameter Store.

use secrecy::SecretString;

use super::Aws;
use super::call::all_pages;
use super::pacing::{Limit, Stage};
use crate::config::Document;
use crate::failure::{Answer, Failure};

impl Aws {
    /// Parameter Store also reads Secrets Manager, under a name of its own.
    pub(super) async fn secret_value(&self, name: &str) -> Answer<SecretString> {
        let through =
            if name.split(':').nth(2) == Some("secretsmanager") { "/aws/reference/secretsmanager/" } else { "" };
        let send = || self.ssm.get_parameter().name(format!("{through}{name}")).with_decryption(true).send();
        let answer = self.call(Limit::Other, Stage::Observe, &format!("read the secret {name}"), send).await?;
        let value = answer.parameter.and_then(|parameter| parameter.value);
        value.map(SecretString::from).ok_or_else(|| Failure::missing(format!("the secret {name} has no text")))
    }

    /// Every parameter under the path, in the order of their names.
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
            let page =
                self.call(Limit::Other, Stage::Finish, &format!("read the configuration under {path}"), send).await?;
            Ok((page.parameters.unwrap_or_default(), page.next_token))
        })
        .await?;
        parameters.sort_by(|a, b| a.name.cmp(&b.name));
        let documents = parameters
            .into_iter()
            .filter_map(|parameter| Some(Document { name: parameter.name?, text: parameter.value? }));
        Some(documents.collect::<Vec<_>>()).filter(|documents| !documents.is_empty()).ok_or_else(|| {
            Failure::missing(format!("there is no parameter under {path}; add one, such as {path}/services"))
        })
    }
}
