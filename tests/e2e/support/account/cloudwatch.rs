use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use super::{Outcome, State, text};

const POINTS_A_PAGE: usize = 100_800;
const LAG: i64 = 120;

/// A metric goes by its namespace, name and the values of its dimensions, with spaces between.
#[derive(Default)]
pub struct Metrics {
    /// The maximum of each minute.
    pub written: HashMap<String, BTreeMap<i64, f64>>,
    /// (for how many seconds, the value of every minute)
    pub steady: HashMap<String, (i64, f64)>,
    /// Metrics that come back with the status `InternalError`, in an answer that is otherwise sound.
    pub failing: Vec<String>,
}

impl Metrics {
    pub fn steady_traffic(&mut self, queue: &str, seconds: i64, a_minute: f64, in_flight: f64) {
        for (name, value) in [
            ("NumberOfMessagesSent", a_minute),
            ("NumberOfMessagesReceived", a_minute),
            ("NumberOfMessagesDeleted", a_minute),
            ("ApproximateNumberOfMessagesNotVisible", in_flight),
            ("ApproximateNumberOfMessagesVisible", 0.0),
            ("ApproximateAgeOfOldestMessage", 3.0),
        ] {
            self.steady
                .insert(format!("AWS/SQS {name} {queue}"), (seconds, value));
        }
    }
}

fn key(namespace: &Value, metric: &Value) -> String {
    let dimensions = metric["Dimensions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|dimension| text(&dimension["Value"]));
    [text(namespace), text(&metric["MetricName"])]
        .into_iter()
        .chain(dimensions)
        .collect::<Vec<_>>()
        .join(" ")
}

impl State {
    pub(super) fn cloudwatch(&mut self, operation: &str, input: &Value) -> Outcome {
        match operation {
            "PutMetricData" => {
                for datum in self.batch(&input["MetricData"], 1000) {
                    let at = (datum["Timestamp"].as_f64().unwrap() + self.skipped) as i64;
                    let series = self
                        .metrics
                        .written
                        .entry(key(&input["Namespace"], datum))
                        .or_default();
                    let maximum = series
                        .entry(if datum["StorageResolution"] == 1 {
                            at
                        } else {
                            at - at % 60
                        })
                        .or_default();
                    *maximum = maximum.max(datum["Value"].as_f64().unwrap());
                }
                Ok(json!({}))
            }
            "DescribeAlarms" => {
                let alarm = |name| json!({ "AlarmName": name, "Dimensions": [{ "Name": "QueueName", "Value": name }] });
                Ok(
                    json!({ "MetricAlarms": self.batch(&input["AlarmNames"], 100).iter().map(alarm).collect::<Vec<_>>() }),
                )
            }
            "GetMetricData" => Ok(self.metric_data(input)),
            _ => panic!("{operation} is not modelled"),
        }
    }

    fn metric_data(&mut self, input: &Value) -> Value {
        let queries = self.batch(&input["MetricDataQueries"], 500);
        let (mut results, mut room) = (Vec::new(), POINTS_A_PAGE);
        // A token is the query to go on with, and how many of its points were given.
        let (first, mut given): (usize, usize) =
            serde_json::from_str(text(&input["NextToken"])).unwrap_or_default();
        for (index, query) in queries.iter().enumerate().skip(first) {
            let stat = &query["MetricStat"];
            let key = key(&stat["Metric"]["Namespace"], &stat["Metric"]);
            let points = self.points(&key, stat, input);
            let (times, values): (Vec<i64>, Vec<f64>) =
                points.iter().copied().skip(given).take(room).unzip();
            (room, given) = (room - times.len(), given + times.len());
            let cut = given < points.len();
            let status = if cut {
                "PartialData"
            } else if self.metrics.failing.contains(&key) {
                "InternalError"
            } else {
                "Complete"
            };
            results.push(json!({ "Id": query["Id"], "StatusCode": status, "Timestamps": times, "Values": values }));
            if cut {
                return json!({ "MetricDataResults": results, "NextToken": json!([index, given]).to_string() });
            }
            given = 0;
        }
        json!({ "MetricDataResults": results })
    }

    fn points(&self, key: &str, stat: &Value, input: &Value) -> Vec<(i64, f64)> {
        let [start, end, period] = [&input["StartTime"], &input["EndTime"], &stat["Period"]]
            .map(|value| value.as_f64().unwrap() as i64);
        if let Some(&(seconds, value)) = self.metrics.steady.get(key) {
            let now = self.shown(self.now()) as i64;
            let value = if stat["Stat"] == "Sum" || stat["Stat"] == "SampleCount" {
                value * (period / 60) as f64
            } else {
                value
            };
            let starts = (start..end.min(now - LAG)).step_by(period as usize);
            return starts
                .filter(|&start| start + period - 60 >= now - seconds)
                .map(|start| (start, value))
                .collect();
        }
        let written = self.metrics.written.get(key).into_iter().flatten();
        written
            .map(|(&at, &value)| (self.shown(at as f64) as i64, value))
            .filter(|(at, _)| (start..end).contains(at))
            .collect()
    }
}
