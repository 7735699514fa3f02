use serde_json::{Value, json};

use super::{ID, State, name, text};

impl State {
    /// A service's role has its name. It has an attached policy for its queues, and an inline one for something else.
    pub(super) fn iam(&self, operation: &str, input: &Value) -> Value {
        let document = |action: &str, resources: Value| {
            let policy = json!({ "Statement": [{ "Effect": "Allow", "Action": action, "Resource": resources }] });
            form_urlencoded::byte_serialize(policy.to_string().as_bytes()).collect::<String>()
        };
        let role = text(&input["RoleName"]);
        match operation {
            "ListRolePolicies" => json!({ "PolicyNames": ["send"] }),
            "GetRolePolicy" => {
                json!({ "RoleName": role, "PolicyName": "send", "PolicyDocument": document("sqs:SendMessage", "*".into()) })
            }
            "ListAttachedRolePolicies" => {
                json!({ "AttachedPolicies": [{ "PolicyArn": format!("arn:aws:iam::{ID}:policy/{role}") }] })
            }
            "GetPolicy" => json!({ "Policy": { "DefaultVersionId": "v1" } }),
            "GetPolicyVersion" => {
                let queues = self.services[name(&input["PolicyArn"])]
                    .may_receive
                    .iter()
                    .flatten();
                let arns = queues.map(|queue| format!("arn:aws:sqs:us-east-1:{ID}:{queue}"));
                json!({ "PolicyVersion": { "Document": document("sqs:Receive*", arns.collect()) } })
            }
            _ => panic!("{operation} is not modelled"),
        }
    }
}
