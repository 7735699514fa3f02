// headroom for a Sidekiq service, with its Redis in the same VPC.
//
//   npx cdk synth --app "npx tsx broker.ts" -c release=FOLDER -c workerImage=IMAGE -c redisSecurityGroup=ID

import { App, Duration, Stack } from "aws-cdk-lib";
import * as ec2 from "aws-cdk-lib/aws-ec2";
import * as ecs from "aws-cdk-lib/aws-ecs";
import { StringParameter } from "aws-cdk-lib/aws-ssm";
import { Headroom } from "../lib";

const stack = new Stack(new App(), "shop");
const setting = (key: string): string => stack.node.getContext(key) as string;
const vpc = new ec2.Vpc(stack, "Vpc", { maxAzs: 2, natGateways: 1 });
const redis = ec2.SecurityGroup.fromSecurityGroupId(stack, "Redis", setting("redisSecurityGroup"));

// The parameter holds the application's whole REDIS_URL. The worker and the scaler both read it.
const parameterName = "/prod/shop/redis-url";
const url = StringParameter.fromSecureStringParameterAttributes(stack, "RedisUrl", { parameterName });
const taskDefinition = new ecs.FargateTaskDefinition(stack, "JobsTask");
taskDefinition.addContainer("worker", {
  image: ecs.ContainerImage.fromRegistry(setting("workerImage")),
  command: ["bundle", "exec", "sidekiq", "-t", "110", "-q", "critical", "-q", "default"],
  secrets: { REDIS_URL: ecs.Secret.fromSsmParameter(url) },
  stopTimeout: Duration.seconds(120),
});
const service = new ecs.FargateService(stack, "Jobs", {
  cluster: new ecs.Cluster(stack, "Cluster", { vpc, clusterName: "prod" }),
  taskDefinition,
  serviceName: "shop-jobs",
  minHealthyPercent: 100,
  circuitBreaker: { rollback: true },
});

const scaler = new ec2.SecurityGroup(stack, "Scaler", { vpc });
for (const client of [service, scaler]) redis.connections.allowFrom(client, ec2.Port.tcp(6379));

new Headroom(stack, "Headroom", {
  release: setting("release"),
  network: { vpc, securityGroups: [scaler] },
  brokers: { jobs: { kind: "sidekiq", secret: parameterName } },
  services: {
    jobs: { service, broker: "jobs", queue: ["critical", "default"], maxWait: Duration.seconds(30), maxTasks: 40, dryRun: true },
  },
});
