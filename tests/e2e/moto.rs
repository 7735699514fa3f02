//! The built scaler against moto's server: a stand-in for AWS that others wrote.

use aws_sdk_ecs::types::ContainerDefinition;
use aws_sdk_sqs::config::Credentials;
use aws_sdk_ssm::types::ParameterType;
use serde_json::json;

use crate::support::lambda::{Function, SCALER};
use crate::support::servers::{moto, redis_with};

const CONFIG: &str = "
defaults: {cluster: prod, max_tasks: 20}
services:
- {service: wait, queue: wait}
- {service: backlog, queue: backlog, policy: backlog, backlog_per_task: 2}
- {service: threshold, queue: threshold, policy: threshold, scale_out_above: 5, scale_in_below: 1, step: 3}";
const NAMES: [&str; 3] = ["wait", "backlog", "threshold"];

async fn config_for(url: &str) -> aws_config::SdkConfig {
    let credentials = Credentials::new("test", "test", None, None, "test");
    aws_config::from_env()
        .endpoint_url(url)
        .region("us-east-1")
        .credentials_provider(credentials)
        .load()
        .await
}

#[tokio::test]
#[ignore = "needs moto"]
async fn each_policy_scales_from_a_configuration_in_ssm_and_the_state_is_read_back() {
    let server = moto();
    let url = server.url.clone();
    let aws = config_for(&url).await;
    let (ecs, sqs, ssm) = (
        aws_sdk_ecs::Client::new(&aws),
        aws_sdk_sqs::Client::new(&aws),
        aws_sdk_ssm::Client::new(&aws),
    );
    ssm.put_parameter()
        .name("/headroom/services")
        .value(CONFIG)
        .r#type(ParameterType::String)
        .send()
        .await
        .unwrap();
    ecs.create_cluster()
        .cluster_name("prod")
        .send()
        .await
        .unwrap();
    let container = ContainerDefinition::builder()
        .name("worker")
        .image("worker")
        .memory(128)
        .build();
    ecs.register_task_definition()
        .family("worker")
        .container_definitions(container)
        .send()
        .await
        .unwrap();
    for name in NAMES {
        ecs.create_service()
            .cluster("prod")
            .service_name(name)
            .task_definition("worker")
            .desired_count(0)
            .send()
            .await
            .unwrap();
        let queue = sqs
            .create_queue()
            .queue_name(name)
            .send()
            .await
            .unwrap()
            .queue_url
            .unwrap();
        for _ in 0..12 {
            sqs.send_message()
                .queue_url(&queue)
                .message_body("job")
                .send()
                .await
                .unwrap();
        }
    }

    let cold_tick =
        || Function::start(SCALER, &url, &[("HEADROOM_CONFIG_PATH", "/headroom")]).scheduled();
    let first = cold_tick();
    assert_eq!(
        first.result,
        Ok(json!({ "services": 3, "ticks": 1, "changed": 3, "errors": 0 })),
        "{first:#?}"
    );
    let second = cold_tick();
    assert_eq!(second.metric("Errors"), 0.0);
    assert!(
        second.record("threshold")["situation"]["recent"]["since_scale_out"].is_number(),
        "{second:#?}"
    );
    for (name, expected) in NAMES.into_iter().zip([1, 6, 3]) {
        let described = ecs
            .describe_services()
            .cluster("prod")
            .services(name)
            .send()
            .await
            .unwrap();
        assert_eq!(described.services()[0].desired_count, expected, "{name}");
    }
}

#[tokio::test]
#[ignore = "needs moto and Redis"]
async fn a_secret_is_read_from_secrets_manager_by_its_arn() {
    let (server, broker) = (
        moto(),
        redis_with("redis-server", &["--requirepass", "hunter2"]),
    );
    let secrets = aws_sdk_secretsmanager::Client::new(&config_for(&server.url).await);
    let url = broker.url.replace("//", "//:hunter2@");
    let secret = secrets
        .create_secret()
        .name("prod/jobs")
        .secret_string(json!({ "REDIS_URL": url }).to_string());
    let arn = secret.send().await.unwrap().arn.unwrap();
    let errors = |key: &str| {
        let config = format!(
            "brokers: [{{broker: b, kind: sidekiq, secret: '{arn}#{key}'}}]\n\
             services: [{{cluster: prod, service: worker, broker: b, queue: jobs, max_tasks: 1}}]"
        );
        let tick =
            Function::start(SCALER, &server.url, &[("HEADROOM_CONFIG", &config)]).scheduled();
        tick.record("worker")["errors"].to_string()
    };
    // moto loads each service on its first call, which on a busy machine takes longer than a broker may.
    errors("REDIS_URL");
    let (right, wrong) = (errors("REDIS_URL"), errors("OTHER"));
    assert!(!right.contains("broker"), "{right}");
    assert!(
        wrong.contains("not JSON with a text field OTHER"),
        "{wrong}"
    );
}
