//! What `headroom-agent host` needs to know of the EC2 instance on which it runs.

use anyhow::{Context, ensure};
use aws_config::imds::Client;
use aws_config::imds::client::error::ImdsError;

use super::Aws;
use super::pacing::{Limit, Stage};

/// The instance on which the agent runs. Only [`Self::membership`] calls an API; the rest reads the instance's
/// metadata, which has no rate limit that instances share.
pub struct ThisInstance {
    metadata: Client,
}

/// An instance's place in an Auto Scaling group.
pub struct Membership {
    /// A client for the instance's region.
    pub aws: Aws,
    pub instance_id: String,
    pub group: String,
}

impl ThisInstance {
    /// Fails if the environment forbids reading the metadata, and names no other endpoint for it.
    pub fn from_env() -> anyhow::Result<Self> {
        let is_disabled = std::env::var("AWS_EC2_METADATA_DISABLED")
            .is_ok_and(|value| value.eq_ignore_ascii_case("true"));
        let has_other_endpoint = std::env::var("AWS_EC2_METADATA_SERVICE_ENDPOINT")
            .is_ok_and(|endpoint| !endpoint.is_empty());
        ensure!(
            !is_disabled || has_other_endpoint,
            "AWS_EC2_METADATA_DISABLED is set, but only the instance's metadata says whether it is leaving; unset it"
        );
        Ok(Self {
            metadata: Client::builder().build(),
        })
    }

    /// Reads an item of the instance's metadata. Returns `None` if there is no such item.
    async fn read_metadata(&self, item: &str) -> anyhow::Result<Option<String>> {
        match self.metadata.get(format!("/latest/meta-data/{item}")).await {
            Ok(text) => Ok(Some(text.as_ref().trim().to_owned())),
            Err(ImdsError::ErrorResponse(error)) if error.response().status().as_u16() == 404 => {
                Ok(None)
            }
            Err(error) => Err(error)
                .with_context(|| format!("cannot read {item} from the instance's metadata")),
        }
    }

    /// Returns true if EC2 has announced that it is taking this Spot instance back.
    pub async fn has_spot_notice(&self) -> anyhow::Result<bool> {
        Ok(self.read_metadata("spot/instance-action").await?.is_some())
    }

    /// Returns true if the group wants the instance terminated or in its warm pool. Being detached or put on standby
    /// does not count, since no hook runs for those.
    pub async fn may_be_leaving(&self) -> anyhow::Result<bool> {
        let target_state = self
            .read_metadata("autoscaling/target-lifecycle-state")
            .await?
            .context("this instance is in no Auto Scaling group")?;
        Ok(target_state == "Terminated" || target_state.starts_with("Warmed:"))
    }

    /// Asks Auto Scaling for the instance's group. Returns `None` if the instance has already left its group.
    pub async fn membership(&self) -> anyhow::Result<Option<Membership>> {
        let instance_id = self
            .read_metadata("instance-id")
            .await?
            .context("the instance's metadata has no instance-id")?;
        let aws = match self.read_metadata("placement/region").await? {
            Some(region) => Aws::in_region(&region).await,
            None => Aws::from_env().await,
        };
        let what = &format!("find the group of {instance_id}");
        let send = || {
            aws.autoscaling
                .describe_auto_scaling_instances()
                .instance_ids(&instance_id)
                .send()
        };
        let output = aws.call(Limit::Groups, Stage::Observe, what, send).await?;
        let group = output
            .auto_scaling_instances()
            .first()
            .and_then(|instance| instance.auto_scaling_group_name.clone());
        Ok(group.map(|group| Membership {
            aws,
            instance_id,
            group,
        }))
    }
}
