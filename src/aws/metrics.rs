//! Reads and writes CloudWatch metrics, in batches that fit its limits.

use async_trait::async_trait;
use aws_sdk_cloudwatch::primitives::DateTime;
use aws_sdk_cloudwatch::types::{
    self, Dimension, MetricDataQuery, MetricDataResult, MetricDatum, MetricStat, ScanBy, StatusCode,
};
use futures::future::join_all;

use super::Aws;
use super::call::{all_pages, in_batches};
use super::pacing::{Draw, Limit, POINTS_A_CALL, Stage};
use crate::failure::{Answer, Failure};
use crate::metrics::{Datum, Metric, Metrics, Query, Statistic};
use crate::series::{Range, Series};

const QUERIES_A_CALL: usize = 500;
const DATA_A_CALL: usize = 1000;
/// Reads that reach back more than this many seconds have a quota of their own. They are history, which a decision can do without.
const RECENT: i64 = 3 * 3600;

#[async_trait(?Send)]
impl Metrics for Aws {
    async fn read_metrics(&self, queries: &[Query]) -> Vec<Answer<Series>> {
        // Another account's queries go apart, so that a refusal there costs nobody else.
        let key = |query: &Query| (query.range, query.account.clone());
        let read = async |similar: Vec<&Query>| {
            let batch_size = (POINTS_A_CALL / points(similar[0].range)).max(1);
            let batches = similar.chunks(batch_size);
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
            let data = batch.iter().copied().map(sdk_datum).collect();
            let request = self
                .cloudwatch
                .put_metric_data()
                .namespace(namespace)
                .set_metric_data(Some(data));
            let what = "write the state to CloudWatch";
            self.call(Limit::Metrics, Stage::Finish, what, || request.send())
                .await?;
            Ok(vec![Ok(()); batch.len()])
        };
        in_batches(data, DATA_A_CALL, |_| (), put).await
    }
}

impl Aws {
    /// Reads queries that share one range, and returns an answer for each.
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
        let results = all_pages(async |token| {
            let sdk_queries = queries
                .iter()
                .enumerate()
                .map(|(index, query)| sdk_query(index, query));
            let request = self
                .cloudwatch
                .get_metric_data()
                .set_metric_data_queries(Some(sdk_queries.collect()))
                .start_time(DateTime::from_secs(range.start))
                .end_time(DateTime::from_secs(range.end))
                .scan_by(ScanBy::TimestampAscending)
                .set_next_token(token);
            let page = self
                .call(draw, stage, "read CloudWatch metrics", || request.send())
                .await?;
            Ok((
                page.metric_data_results.unwrap_or_default(),
                page.next_token,
            ))
        });

        let mut answers = vec![PagedSeries::default(); queries.len()];
        for result in results.await? {
            if let Some(answer) = query_index(&result).and_then(|index| answers.get_mut(index)) {
                answer.add_page(result);
            }
        }
        let answers = answers.into_iter().zip(queries);
        Ok(answers
            .map(|(answer, query)| answer.finish(query))
            .collect())
    }
}

/// One query's points, gathered from the pages of a response.
#[derive(Clone, Default)]
struct PagedSeries {
    series: Series,
    /// The query's status on the last page that mentioned it.
    status: Option<StatusCode>,
}

impl PagedSeries {
    fn add_page(&mut self, result: MetricDataResult) {
        let times = result.timestamps().iter().map(DateTime::secs);
        self.series
            .extend(times.zip(result.values().iter().copied()));
        self.status = result.status_code;
    }

    /// Returns the series in order of time. It fails unless the last page called it complete, since HTTP 200 is not success.
    fn finish(mut self, query: &Query) -> Answer<Series> {
        if self.status != Some(StatusCode::Complete) {
            let status = self.status.as_ref().map_or("no result", StatusCode::as_str);
            let name = &query.metric.name;
            return Err(Failure::other(format!(
                "cannot read the CloudWatch metric {name}: {status}"
            )));
        }
        self.series.sort_by_key(|&(start, _)| start);
        if query.statistic == Statistic::Total {
            let minutes = (query.range.period / 60) as f64;
            for (_, value) in &mut self.series {
                *value *= minutes;
            }
        }
        Ok(self.series)
    }
}

/// Returns the number of periods in a range. CloudWatch's quota counts a point for each, whether the metric has one or not.
fn points(range: Range) -> usize {
    ((range.end - range.start) / range.period).max(1) as usize
}

fn sdk_datum(datum: &Datum) -> MetricDatum {
    MetricDatum::builder()
        .metric_name(&*datum.metric.name)
        .set_dimensions(dimensions(&datum.metric))
        .timestamp(DateTime::from_secs(datum.at))
        .value(datum.value)
        .set_storage_resolution(datum.fine.then_some(1))
        .build()
}

/// Returns the index that [`sdk_query`] gave to the query which a result answers.
fn query_index(result: &MetricDataResult) -> Option<usize> {
    result.id()?.strip_prefix('q')?.parse().ok()
}

/// Returns a query in the SDK's form, with its index in the batch as its id.
fn sdk_query(index: usize, query: &Query) -> MetricDataQuery {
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
