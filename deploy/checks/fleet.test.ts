// The module and the construct on what the examples leave out. fleet/main.tf is the Terraform side.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { App, Duration, Stack } from "aws-cdk-lib";
import { Template } from "aws-cdk-lib/assertions";
import { AutoScalingGroup } from "aws-cdk-lib/aws-autoscaling";
import { SecurityGroup, Vpc } from "aws-cdk-lib/aws-ec2";
import * as ecs from "aws-cdk-lib/aws-ecs";
import { QueueProcessingFargateService } from "aws-cdk-lib/aws-ecs-patterns";
import { Queue } from "aws-cdk-lib/aws-sqs";
import { Headroom } from "../cdk/lib";
import { deployment, evaluate, HERE, ofTemplate, ofType } from "./cloudformation";
import type { Json } from "./deployment";
import { Terraform } from "./terraform";
import { aws, DEPLOY, emptyRelease, run, SCRATCH, scratchFile, startMoto } from "./tools";

const PARTIAL_ARN = `arn:aws:secretsmanager:${HERE}:secret:prod/ca`;

let stopMoto: () => void;
let terraform: Terraform;
let [subnet, securityGroup] = ["", ""];

before(async () => {
  stopMoto = await startMoto();
  subnet = aws("ec2", "describe-subnets", "--query", "Subnets[0].SubnetId");
  securityGroup = aws("ec2", "describe-security-groups", "--query", "SecurityGroups[0].GroupId");
  const network = { subnet_ids: [subnet], security_group_ids: [securityGroup] };
  terraform = new Terraform("checks/fleet", { release: emptyRelease(), network });
  terraform.run("apply", "-auto-approve");
});
after(() => stopMoto());

function newStack(): Stack {
  return new Stack(new App({ outdir: join(SCRATCH, "cdk.out") }));
}

function synthesised(): Json[] {
  const stack = newStack();
  const service = (name: string): ecs.IBaseService =>
    ecs.BaseService.fromServiceArnWithCluster(stack, name, `arn:aws:ecs:${HERE}:service/prod/${name}`);
  const [spot, group] = [service("spot"), AutoScalingGroup.fromAutoScalingGroupName(stack, "Hosts", "hosts")];
  const resize = {
    service: spot,
    queue: new Queue(stack, "Pictures", { queueName: "pictures" }),
    maxTasks: 100,
    pool: "db",
    schedules: [{ cron: "0 22 L * *", duration: Duration.hours(1), minTasks: 30 }],
    overflowTo: { service: service("on-demand"), maxTasks: 60 },
  };
  new Headroom(stack, "Headroom", {
    release: SCRATCH,
    managedTag: "prod",
    tick: Duration.seconds(20),
    reservedConcurrency: 4,
    network: {
      vpc: Vpc.fromVpcAttributes(stack, "Vpc", { vpcId: "vpc-1", availabilityZones: ["a"], privateSubnetIds: [subnet] }),
      securityGroups: [SecurityGroup.fromSecurityGroupId(stack, "Security", securityGroup)],
    },
    brokers: { jobs: { kind: "sidekiq", url: "rediss://jobs.internal", secret: "/prod/jobs:3#password", ca: PARTIAL_ARN } },
    pools: { db: 200 },
    services: {
      resize,
      mail: { service: service("mail"), broker: "jobs", queue: [{ queue: "critical", maxWait: Duration.seconds(10) }, "default"], maxTasks: 9 },
    },
    groups: { hosts: { group, ecsCluster: spot.cluster, deadline: Duration.hours(2) } },
  });
  return evaluate(Template.fromStack(stack).toJSON(), {});
}

test("with a tag, the three ways create the same", () => {
  const withClusters = (name: string): Json =>
    ofTemplate({
      ManagedTag: "prod",
      GroupNames: "hosts",
      Tick: "20s",
      ReservedConcurrency: "4",
      SubnetIds: subnet,
      SecurityGroupIds: securityGroup,
      SecretArns: `arn:*:ssm:*:*:parameter/prod/jobs,${PARTIAL_ARN}-??????`,
      ClusterArns: `arn:aws:ecs:${HERE}:cluster/${name}`,
    });
  // The template has one list of clusters for both functions.
  const expected = withClusters("prod");
  expected.functions["headroom-scaler"] = withClusters("*").functions["headroom-scaler"];
  assert.deepEqual(terraform.deployment(), expected);
  assert.deepEqual(deployment(synthesised()), expected);
  assert.deepEqual(ofType(synthesised(), "AWS::SQS::Queue")[0].Tags, [{ Key: "headroom:managed", Value: "prod" }]);
});

test("both store the same configuration, and it is valid", () => {
  const stored = ofType(synthesised(), "AWS::SSM::Parameter").map(({ Name, Value }) => {
    assert.deepEqual(JSON.parse(aws("ssm", "get-parameter", "--name", Name, "--query", "Parameter.Value")), JSON.parse(Value));
    return scratchFile(Name.replaceAll("/", "-"), Value);
  });
  assert.match(run("headroom", ["check", "--offline", "--config", ...stored]), /Services: 2. Groups: 1. Errors: 0/);
});

test("a plan fails on a mistyped key, a bad duration, a bad cron, an unknown choice and a minimum above the maximum", () => {
  const keys = '{max_wiat=9, max_wait="30 sek", schedules=[{cron="0 25 * * *", duration="1h"}], policy="wiat", min_tasks=101}';
  const faults = ["unknown key, max_wiat", "max_wait that", "cron that", "policy that", "min_tasks above"];
  const namesAll = (error: Error): boolean => faults.every((fault) => error.message.replace(/\s+/g, " ").includes(fault));
  assert.throws(() => terraform.run("plan", "-var", `more_keys=${keys}`), namesAll);
});

test("a plan fails on a mistyped broker, and on a name where a resource belongs", () => {
  const refuses = (keys: string, ...faults: string[]): void =>
    assert.throws(
      () => terraform.run("plan", "-var", `more_keys=${keys}`),
      (error: Error) => faults.every((fault) => error.message.replace(/\s+/g, " ").includes(fault)),
    );
  refuses('{cluster="prod", queue="pictures"}', "a name for cluster", "a name for a queue in SQS");
  refuses('{broker="jbos", queue="pictures"}', "the broker jbos, which is not among");
});

test("the construct refuses a service with scaling policies of its own, and its remedy works", () => {
  const stack = newStack();
  const image = ecs.ContainerImage.fromRegistry("worker");
  const { service, sqsQueue } = new QueueProcessingFargateService(stack, "Worker", { image, minHealthyPercent: 100 });
  new Headroom(stack, "Headroom", { release: SCRATCH, services: { worker: { service, queue: sqsQueue, maxTasks: 9 } } });
  assert.throws(() => Template.fromStack(stack), /would fight headroom/);
  service.node.tryRemoveChild("TaskCount");
  Template.fromStack(stack).resourceCountIs("AWS::ApplicationAutoScaling::ScalingPolicy", 0);
});

test("the construct refuses a service whose deployments would reset its count", () => {
  const stack = newStack();
  const taskDefinition = new ecs.FargateTaskDefinition(stack, "Task");
  const cluster = new ecs.Cluster(stack, "Cluster");
  const service = new ecs.FargateService(stack, "Worker", { cluster, taskDefinition, desiredCount: 2 });
  const services = { worker: { service, queue: new Queue(stack, "Queue"), maxTasks: 9 } };
  assert.throws(() => new Headroom(stack, "Headroom", { release: SCRATCH, services }), /remove desiredCount/);
});

test("the construct has a property for each key of the configuration", () => {
  const schema = JSON.parse(readFileSync(join(DEPLOY, "shared/config.schema.json"), "utf8"));
  const types = readFileSync(join(DEPLOY, "cdk/lib/entries.ts"), "utf8");
  const { service, broker } = schema.definitions;
  const keys = Object.keys({ ...service.properties, ...broker.properties, ...schema.properties.groups.items.properties });
  const inCamelCase = (key: string): string => key.replace(/_./g, (pair) => pair.slice(1).toUpperCase());
  assert.deepEqual(keys.filter((key) => !new RegExp(`readonly ${inCamelCase(key)}\\b`).test(types)), ["cluster"]);
});
