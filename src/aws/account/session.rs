//! Connects to AWS as the person at the command line.

use std::time::Duration;

use anyhow::{Context, anyhow};
use aws_config::Region;
use aws_config::default_provider::region::DefaultRegionChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_sdk_sqs::config::ProvideCredentials;

use crate::aws::Aws;
use crate::aws::pacing::{Limit, Stage};
use crate::failure::Answer;

/// The time allowed for one attempt at a call. A person's network is slower than Lambda's, and no next tick is waiting.
const ATTEMPT: Duration = Duration::from_secs(15);

impl Aws {
    /// Finds the region and the credentials, and fails with a remedy if either is missing.
    pub async fn connect(profile: Option<&str>, region: Option<&str>) -> anyhow::Result<Self> {
        let mut regions = DefaultRegionChain::builder();
        if let Some(profile) = profile {
            regions = regions.profile_name(profile);
        }
        let region = match region {
            Some(region) => Region::new(region.to_owned()),
            None => regions.build().region().await.context(
                "no AWS region is set; pass --region, or set AWS_REGION or a profile's region",
            )?,
        };
        let mut loader = aws_config::from_env().region(region.clone());
        if let Some(profile) = profile {
            // Otherwise keys in the environment would win over the profile that was asked for.
            // The provider needs the region to renew the credentials of `aws login`, or to assume a role.
            let credentials = ProfileFileCredentialsProvider::builder()
                .configure(&ProviderConfig::default().with_region(Some(region)))
                .profile_name(profile);
            loader = loader
                .profile_name(profile)
                .credentials_provider(credentials.build());
        }
        let aws = Self::new(loader, ATTEMPT).await;
        let provider = aws
            .config
            .credentials_provider()
            .context("the AWS SDK has no source of credentials")?;
        provider.provide_credentials().await.map_err(|error| {
            let for_profile = profile.map_or(String::new(), |profile| format!(" for profile {profile}"));
            anyhow!("no AWS credentials{for_profile} ({error}); pass --profile, run `aws login` or `aws sso login`, or set AWS_ACCESS_KEY_ID")
        })?;
        Ok(aws)
    }

    /// Makes each read of a queue, a service, a group, its tasks or a task definition only once from here on.
    pub fn remember_reads(&self) {
        self.memo.is_on.set(true);
    }

    /// Returns the region that `connect` found.
    pub fn region(&self) -> &str {
        self.config.region().map_or("", Region::as_ref)
    }

    /// Returns the name of the calling user or role session, which is the last part of its ARN.
    pub async fn caller(&self) -> Answer<String> {
        let sts = aws_sdk_sts::Client::new(&self.config);
        let send = || sts.get_caller_identity().send();
        let identity = self
            .call(Limit::Other, Stage::LookUp, "ask who is calling", send)
            .await?;
        let arn = identity.arn().unwrap_or_default();
        Ok(arn.rsplit(['/', ':']).next().unwrap_or_default().into())
    }
}
