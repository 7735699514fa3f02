//! The SDK's three protocols to and from JSON values: CBOR for CloudWatch, Query and XML for Auto
//! Scaling, IAM and STS, and JSON for the rest.

use ciborium::Value as Cbor;
use serde_json::{Value, json};

use super::Outcome;
use crate::support::http::{Request, Response};

pub const SERVER_ERROR: &str = "InternalFailure";

/// The IAM action, and its input.
pub fn decode(request: &Request) -> (String, Value) {
    let signed_for = request.headers["authorization"].split('/').nth(3).unwrap();
    let (service, operation, input): (_, String, Value) = match signed_for {
        "monitoring" => {
            let body = &request.body[..];
            let input = match request.headers.contains_key("content-encoding") {
                true => ciborium::from_reader(std::io::BufReader::new(
                    flate2::read::GzDecoder::new(body),
                )),
                false => ciborium::from_reader(body),
            };
            (
                "cloudwatch",
                request.path.rsplit('/').next().unwrap().into(),
                from_cbor(input.unwrap()),
            )
        }
        "autoscaling" | "iam" | "sts" => {
            let input: Value = form_urlencoded::parse(&request.body).collect();
            (signed_for, input["Action"].as_str().unwrap().into(), input)
        }
        _ => {
            let operation = request.headers["x-amz-target"].rsplit('.').next().unwrap();
            (
                signed_for,
                operation.into(),
                serde_json::from_slice(&request.body).unwrap(),
            )
        }
    };
    (format!("{service}:{operation}"), input)
}

pub fn encode(action: &str, outcome: Outcome) -> Response {
    let (service, operation) = action.split_once(':').unwrap();
    let status = outcome.as_ref().map_or_else(
        |&(code, _)| if code == SERVER_ERROR { 500 } else { 400 },
        |_| 200,
    );
    let (mut headers, mut body) = (Vec::new(), Vec::new());
    let typed = |(code, message)| json!({ "__type": code, "message": message });
    match service {
        "cloudwatch" => {
            headers.push(("smithy-protocol", "rpc-v2-cbor".into()));
            ciborium::into_writer(&to_cbor("", outcome.unwrap_or_else(typed)), &mut body).unwrap();
        }
        "autoscaling" | "iam" | "sts" => {
            let document = match outcome {
                Ok(output) => {
                    json!({ format!("{operation}Response"): { format!("{operation}Result"): output } })
                }
                Err((code, message)) => {
                    json!({ "ErrorResponse": { "Error": { "Code": code, "Message": message } } })
                }
            };
            body = to_xml(&document).into();
        }
        _ => body = outcome.unwrap_or_else(typed).to_string().into(),
    }
    Response {
        status,
        headers,
        body,
    }
}

fn from_cbor(value: Cbor) -> Value {
    match value {
        Cbor::Tag(_, time) => from_cbor(*time),
        Cbor::Array(items) => items.into_iter().map(from_cbor).collect(),
        Cbor::Map(fields) => fields
            .into_iter()
            .map(|(key, value)| (key.into_text().unwrap(), from_cbor(value)))
            .collect(),
        other => other.deserialized().unwrap(),
    }
}

fn to_cbor(field: &str, value: Value) -> Cbor {
    match value {
        Value::Array(items) => {
            Cbor::Array(items.into_iter().map(|item| to_cbor(field, item)).collect())
        }
        Value::Object(fields) => Cbor::Map(
            fields
                .into_iter()
                .map(|(key, value)| (key.clone().into(), to_cbor(&key, value)))
                .collect(),
        ),
        time if field == "Timestamps" => Cbor::Tag(1, Box::new(time.as_f64().unwrap().into())),
        other => Cbor::serialized(&other).unwrap(),
    }
}

fn to_xml(value: &Value) -> String {
    let element = |name: &str, value: &Value| format!("<{name}>{}</{name}>", to_xml(value));
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| element(name, value))
            .collect(),
        Value::Array(items) => items.iter().map(|item| element("member", item)).collect(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
