use serde_json::{Value, json};

use super::{ID, Outcome, State, name};

/// Its dead-letter queue is the one that has its name and `-dlq`.
#[derive(Default)]
pub struct Queue {
    pub visible: u64,
    pub in_flight: u64,
}

impl State {
    pub(super) fn sqs(&self, operation: &str, input: &Value) -> Outcome {
        if operation == "ListQueues" {
            return Ok(
                json!({ "QueueUrls": Vec::from_iter(self.queues.keys().map(|name| format!("http://127.0.0.1/{ID}/{name}"))) }),
            );
        }
        let name = name(
            &input[if operation == "GetQueueUrl" {
                "QueueName"
            } else {
                "QueueUrl"
            }],
        );
        let queue = self.queues.get(name).ok_or((
            "QueueDoesNotExist",
            "The specified queue does not exist.".into(),
        ))?;
        let mut attributes = json!({
            "ApproximateNumberOfMessages": queue.visible.to_string(),
            "ApproximateNumberOfMessagesNotVisible": queue.in_flight.to_string(),
            "ApproximateNumberOfMessagesDelayed": "0",
            "VisibilityTimeout": "60",
            "QueueArn": format!("arn:aws:sqs:us-east-1:{ID}:{name}"),
        });
        if self.queues.contains_key(&format!("{name}-dlq")) {
            attributes["RedrivePolicy"] =
                json!({ "deadLetterTargetArn": format!("arn:aws:sqs:us-east-1:{ID}:{name}-dlq") })
                    .to_string()
                    .into();
        }
        Ok(match operation {
            "GetQueueUrl" => json!({ "QueueUrl": format!("http://127.0.0.1/{ID}/{name}") }),
            "SendMessage" => json!({}),
            "GetQueueAttributes" => {
                let asked = input["AttributeNames"].as_array().unwrap();
                attributes
                    .as_object_mut()
                    .unwrap()
                    .retain(|name, _| asked.contains(&json!(name)));
                json!({ "Attributes": attributes })
            }
            _ => panic!("{operation} is not modelled"),
        })
    }
}
