//! One service's line of the report: its period, with what that cost and saved.

use jiff::Timestamp;
use serde::Serialize;

use super::batch::Batched;
use super::before::Before;
use super::dry_run::{DryRun, Verdict};
use super::period::Period;
use super::stored::Reader;
use crate::aws::Aws;
use crate::cli::online::task_price;
use crate::cli::prices;
use crate::config::{Queue, ServiceConfig};
use crate::formats::sparse::Terms;
use crate::formats::state;
use crate::scaler::{Target, TargetState};
use crate::series::Range;

#[derive(Serialize)]
pub struct Account {
    pub service: String,
    pub owner: Option<String>,
    /// The promises that held in the period, in words.
    pub promise: Option<String>,
    #[serde(flatten)]
    pub period: Period,
    /// The cost of the tasks, or `None` if their price is unknown.
    pub dollars: Option<f64>,
    pub before: Option<Before>,
    /// What the earlier way of scaling would have cost for this period's traffic.
    pub baseline_dollars: Option<f64>,
    /// The baseline, less the cost of the tasks and headroom's own bill.
    pub saving: Option<f64>,
    pub own_bill: f64,
    pub dry_run: Option<Verdict>,
}

/// What the accounts of all services are read with.
pub struct Request<'a> {
    pub aws: &'a Aws,
    pub metrics: Batched<'a>,
    pub namespace: &'a str,
    pub log_group: &'a str,
    /// The value of `--task-price`.
    pub price: Option<f64>,
    pub range: Range,
    pub now: i64,
}

impl Request<'_> {
    /// Returns a service's account, or `None` if headroom had not taken it over by the end of the period.
    pub async fn account(
        &self,
        config: &ServiceConfig,
        service: &TargetState,
        dead_letter_queues: &[Queue],
    ) -> anyhow::Result<Option<Account>> {
        let reader = Reader {
            metrics: &self.metrics,
            config,
            namespace: self.namespace,
            account: service.account.as_deref(),
            range: self.range,
            now: self.now,
        };
        let Some(took_over) = reader
            .first_minute(&config.last_tier(), state::DESIRED)
            .await?
        else {
            return Ok(None);
        };
        let Some(period) = reader.period(took_over, dead_letter_queues).await? else {
            return Ok(None);
        };
        let before = if config.dry_run {
            None
        } else {
            reader.before(took_over).await?
        };

        let price = task_price::find(self.aws, config, Some(service), self.price).await?;
        let dollars = self.dollars(config, &period, price).await?;
        let baseline_dollars = before.as_ref().zip(price).map(|(before, price)| {
            before.baseline.task_hours(period.hours, period.messages) * price
        });
        let own_bill = prices::service_a_month(config) * period.hours / prices::HOURS_A_MONTH;
        let dry_run = if config.dry_run {
            Some(self.verdict(config, service, period.start, price).await?)
        } else {
            None
        };
        Ok(Some(Account {
            service: config.address.to_string(),
            owner: config.owner.clone(),
            promise: promise_in_words(config, &period.promises),
            saving: baseline_dollars
                .zip(dollars)
                .map(|(baseline, dollars)| baseline - dollars - own_bill),
            period,
            dollars,
            before,
            baseline_dollars,
            own_bill,
            dry_run,
        }))
    }

    /// Returns the cost of a period's tasks, where a fallback's tasks have a price of their own.
    async fn dollars(
        &self,
        config: &ServiceConfig,
        period: &Period,
        price: Option<f64>,
    ) -> anyhow::Result<Option<f64>> {
        let fallback_hours = period.fallback_task_hours;
        let primary = price.map(|price| price * (period.task_hours - fallback_hours).max(0.0));
        let Some(fallback) = config.overflow.as_ref().filter(|_| fallback_hours > 0.0) else {
            return Ok(primary);
        };
        let state = self
            .aws
            .describe(&[&fallback.address], self.now)
            .await
            .remove(0)?;
        let fallback_price = task_price::find(self.aws, fallback, Some(&state), self.price).await?;
        Ok(primary
            .zip(fallback_price)
            .map(|(primary, price)| primary + price * fallback_hours))
    }

    async fn verdict(
        &self,
        config: &ServiceConfig,
        service: &TargetState,
        start: Timestamp,
        price: Option<f64>,
    ) -> anyhow::Result<Verdict> {
        let dry_run = DryRun {
            aws: self.aws,
            config,
            service,
            namespace: self.namespace,
            log_group: self.log_group,
            price,
        };
        dry_run.verdict(start.as_second(), self.range.end).await
    }
}

fn promise_in_words(config: &ServiceConfig, promises: &[Terms]) -> Option<String> {
    if promises.is_empty() {
        return None;
    }
    let in_words = |terms: &Terms| format!("{}% within {}", terms.percentile, terms.max_wait);
    let mut words = if config.earlier_promises.is_empty() {
        Vec::from_iter(promises.iter().map(in_words)).join(", then ")
    } else {
        "one for each queue".into()
    };
    if let Some(time) = &config.start_by {
        words += &format!(", and by {time}");
    }
    Some(words)
}

/// Adds the scaler's fixed cost to the accounts' bills. It is counted once, and shared in proportion to their hours.
pub fn share_fixed_bill(accounts: &mut [Account]) {
    let hours = accounts.iter().map(|account| account.period.hours);
    let all_hours: f64 = hours.clone().sum();
    let fixed = prices::SCALER_A_MONTH * hours.fold(0.0, f64::max) / prices::HOURS_A_MONTH;
    for account in accounts
        .iter_mut()
        .filter(|account| account.period.hours > 0.0)
    {
        let share = fixed * account.period.hours / all_hours;
        account.own_bill += share;
        account.saving = account.saving.map(|saving| saving - share);
    }
}
