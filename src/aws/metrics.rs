//! CloudWatch metrics.

use crate::metrics::Metrics;
use async_trait::async_trait;
use aws_sdk_cloudwatch::primitives::DateTime;
use aws_sdk_cloudwatch::types::{
    self, Dimension, MetricDataQuery, MetricDatum, MetricStat, ScanBy, StatusCode,
};
use futures::future::join_all;

use super::Aws;
use super::call::{all_pages, in_batches};
use super::pacing::{Draw, Limit, POINTS_A_CALL, Stage};
use crate::failure::{Answer, Failure};
use crate::metrics::{Datum, Metric, Query, Statistic};
use crate::series::{Range, Series};

const QUERIES_A_CALL: usize = 500;
const DATA_A_CALL: usize = 1000;
/// Reads that reach further back than this have a quota of their own. They are history, which a decision can do without.
const RECENT: i64 = 3 * 3600;

#[async_trait(?Send)]
impl Metrics for Aws {
    async fn read_metrics(&self, queries: &[Query]) -> Vec<Answer<Series>> {
        // Another account's queries go apart, so that a refusal there costs nobody else.
        let key = |query: &Query| (query.range, query.account.clone());
        let read = async |alike: Vec<&Query>| {
            let batches = alike.chunks((POINTS_A_CALL / points(alike[0].range)).max(1));
            let answers = join_all(batches.map(async |batch| {
                self.get_batch(batch)
                    .await
                    .unwrap_or_else(|failure| vec![Err(failure); batch.len()])
            }));
            Ok(answers.await.concat())
        };
        in_batches(queries, QUERIES_A_CALL, key, read).await
    }

    async fn write_metrics(&self, namespace: &str, data: &[Datum]) -> Vec<Answer<()>> {
        let put = async |batch: Vec<&Datum>| {
            let data = batch.iter().map(|datum| {
                (MetricDatum::builder()
                    .metric_name(&*datum.metric.name)
                    .set_dimensions(dimensions(&datum.metric)))
                .timestamp(DateTime::from_secs(datum.at))
                .value(datum.value)
                .set_storage_resolution(datum.fine.then_some(1))
                .build()
            });
            let send = || {
                self.cloudwatch
                    .put_metric_data()
                    .namespace(namespace)
                    .set_metric_data(Some(data.collect()))
                    .send()
            };
            self.call(
                Limit::Metrics,
                Stage::Finish,
                "write the state to CloudWatch",
                send,
            )
            .await?;
            Ok(vec![Ok(()); batch.len()])
        };
        in_batches(data, DATA_A_CALL, |_| (), put).await
    }
}

impl Aws {
    async fn get_batch(&self, queries: &[&Query]) -> Answer<Vec<Answer<Series>>> {
        let range = queries[0].range;
        let stage = if range.end - range.start > RECENT {
            Stage::LookUp
        } else {
            Stage::Prepare
        };
        let is_recent = jiff::Timestamp::now().as_second() - range.start <= RECENT;
        let limit = if is_recent {
            Limit::RecentPoints
        } else {
            Limit::OlderPoints
        };
        let draw = Draw {
            limit,
            tokens: (points(range) * queries.len()) as f64,
        };
        let pages = all_pages(async |token| {
            let send = || {
                (self.cloudwatch.get_metric_data())
                    .set_metric_data_queries(Some(
                        queries
                            .iter()
                            .enumerate()
                            .map(|(index, query)| request(index, query))
                            .collect(),
                    ))
                    .start_time(DateTime::from_secs(range.start))
                    .end_time(DateTime::from_secs(range.end))
                    .scan_by(ScanBy::TimestampAscending)
                    .set_next_token(token)
                    .send()
            };
            let page = self
                .call(draw, stage, "read CloudWatch metrics", send)
                .await?;
            Ok((
                page.metric_data_results.unwrap_or_default(),
                page.next_token,
            ))
        });

        // HTTP 200 is not success: a result counts only once its last page calls it complete.
        let mut results: Vec<(Series, Option<StatusCode>)> =
            vec![(Series::new(), None); queries.len()];
        for result in pages.await? {
            let index = result
                .id()
                .and_then(|id| id.strip_prefix('q')?.parse::<usize>().ok());
            if let Some((series, status)) = index.and_then(|index| results.get_mut(index)) {
                series.extend(
                    result
                        .timestamps()
                        .iter()
                        .map(DateTime::secs)
                        .zip(result.values().iter().copied()),
                );
                *status = result.status_code;
            }
        }
        let answers = results
            .into_iter()
            .zip(queries)
            .map(|((mut series, status), query)| {
                if status != Some(StatusCode::Complete) {
                    let status = status.as_ref().map_or("no result", StatusCode::as_str);
                    return Err(Failure::other(format!(
                        "cannot read the CloudWatch metric {}: {status}",
                        query.metric.name
                    )));
                }
                series.sort_by_key(|&(start, _)| start);
                if query.statistic == Statistic::Total {
                    series
                        .iter_mut()
                        .for_each(|(_, value)| *value *= (range.period / 60) as f64);
                }
                Ok(series)
            });
        Ok(answers.collect())
    }
}

/// CloudWatch's quota counts these whether the metric has them or not.
fn points(range: Range) -> usize {
    ((range.end - range.start) / range.period).max(1) as usize
}

fn request(index: usize, query: &Query) -> MetricDataQuery {
    let metric = types::Metric::builder()
        .namespace(&query.namespace)
        .metric_name(&*query.metric.name);
    let statistic = match query.statistic {
        Statistic::Sum => "Sum",
        Statistic::Average | Statistic::Total => "Average",
        Statistic::Maximum => "Maximum",
        Statistic::SampleCount => "SampleCount",
    };
    let stat = MetricStat::builder()
        .metric(metric.set_dimensions(dimensions(&query.metric)).build())
        .stat(statistic);
    let stat = stat.period(query.range.period as i32).build();
    MetricDataQuery::builder()
        .id(format!("q{index}"))
        .metric_stat(stat)
        .set_account_id(query.account.clone())
        .build()
}

fn dimensions(metric: &Metric) -> Option<Vec<Dimension>> {
    Some(
        metric
            .dimensions
            .iter()
            .map(|(name, value)| Dimension::builder().name(&**name).value(value).build())
            .collect(),
    )
}
