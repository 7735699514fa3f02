//! Sets and removes headroom's tags on a service or a group.

use crate::aws::Aws;
use crate::aws::pacing::{Limit, Stage};
use crate::aws::tags::NewTag;
use crate::config::{Address, ServiceConfig};
use crate::failure::{Answer, Failure};

impl Aws {
    /// Sets one of our tags on a service or group, or with `None` removes it.
    pub async fn tag(&self, config: &ServiceConfig, key: &str, value: Option<&str>) -> Answer<()> {
        match config.address {
            Address::Group(_) => self.tag_group(config, key, value).await?,
            _ => self.tag_service(config, key, value).await?,
        }
        self.new_tags.0.borrow_mut().push(NewTag {
            address: config.address.clone(),
            key: key.into(),
            value: value.map(String::from),
        });
        Ok(())
    }

    async fn tag_group(
        &self,
        config: &ServiceConfig,
        key: &str,
        value: Option<&str>,
    ) -> Answer<()> {
        let what = &format!("change the tag {key} of {}", config.address);
        let tag = aws_sdk_autoscaling::types::Tag::builder()
            .resource_id(config.address.name())
            .resource_type("auto-scaling-group")
            .key(key);
        if let Some(value) = value {
            let tag = tag.value(value).propagate_at_launch(false).build();
            let send = || self.autoscaling.create_or_update_tags().tags(tag).send();
            self.call(Limit::Other, Stage::Apply, what, send).await?;
        } else {
            let send = || self.autoscaling.delete_tags().tags(tag.build()).send();
            self.call(Limit::Other, Stage::Apply, what, send).await?;
        }
        Ok(())
    }

    async fn tag_service(
        &self,
        config: &ServiceConfig,
        key: &str,
        value: Option<&str>,
    ) -> Answer<()> {
        let address = &config.address;
        let what = &format!("change the tag {key} of {address}");
        let arn = self.service_arns(config).await?.service;
        let is_old_format = arn.matches('/').count() == 1;
        if is_old_format {
            let remedy =
                "migrate it to the long ARN format, or edit its entry in the configuration";
            return Err(Failure::other(format!(
                "{address} has the old ARN format, which ECS cannot tag; {remedy}"
            )));
        }
        if let Some(value) = value {
            let tag = aws_sdk_ecs::types::Tag::builder()
                .key(key)
                .value(value)
                .build();
            let send = || self.ecs.tag_resource().resource_arn(arn).tags(tag).send();
            self.call(Limit::Other, Stage::Apply, what, send).await?;
        } else {
            let request = self.ecs.untag_resource().resource_arn(arn).tag_keys(key);
            self.call(Limit::Other, Stage::Apply, what, || request.send())
                .await?;
        }
        Ok(())
    }
}
