//! An EC2 instance as it sees itself. Only [`OwnHost::account`] calls an API.

use anyhow::{Context, ensure};
use aws_config::imds::Client;
use aws_config::imds::client::error::ImdsError;

use super::Aws;
use super::pacing::{Limit, Stage};

pub struct OwnHost(Client);

impl OwnHost {
    pub fn from_env() -> anyhow::Result<Self> {
        let disabled = std::env::var("AWS_EC2_METADATA_DISABLED")
            .is_ok_and(|value| value.eq_ignore_ascii_case("true"));
        ensure!(
            !disabled
                || std::env::var("AWS_EC2_METADATA_SERVICE_ENDPOINT")
                    .is_ok_and(|endpoint| !endpoint.is_empty()),
            "AWS_EC2_METADATA_DISABLED is set, but only the instance's metadata says whether it is leaving; unset it"
        );
        Ok(Self(Client::builder().build()))
    }

    async fn read(&self, item: &str) -> anyhow::Result<Option<String>> {
        match self.0.get(format!("/latest/meta-data/{item}")).await {
            Ok(text) => Ok(Some(text.as_ref().trim().to_owned())),
            Err(ImdsError::ErrorResponse(error)) if error.response().status().as_u16() == 404 => {
                Ok(None)
            }
            Err(error) => Err(error)
                .with_context(|| format!("cannot read {item} from the instance's metadata")),
        }
    }

    pub async fn has_spot_notice(&self) -> anyhow::Result<bool> {
        Ok(self.read("spot/instance-action").await?.is_some())
    }

    /// Hooks do not run for an instance that is detached or put on standby.
    pub async fn may_be_leaving(&self) -> anyhow::Result<bool> {
        let target = self
            .read("autoscaling/target-lifecycle-state")
            .await?
            .context("this instance is in no Auto Scaling group")?;
        Ok(target == "Terminated" || target.starts_with("Warmed:"))
    }

    /// With the instance's id, and the name of its group unless it has left that.
    pub async fn account(&self) -> anyhow::Result<(Aws, String, Option<String>)> {
        let id = self
            .read("instance-id")
            .await?
            .context("the instance's metadata has no instance-id")?;
        let aws = match self.read("placement/region").await? {
            Some(region) => Aws::in_region(&region).await,
            None => Aws::from_env().await,
        };
        let send = || {
            aws.autoscaling
                .describe_auto_scaling_instances()
                .instance_ids(&id)
                .send()
        };
        let found = aws
            .call(
                Limit::Groups,
                Stage::Observe,
                &format!("find the group of {id}"),
                send,
            )
            .await?;
        let group = found
            .auto_scaling_instances()
            .first()
            .and_then(|instance| instance.auto_scaling_group_name.clone());
        Ok((aws, id, group))
    }
}
