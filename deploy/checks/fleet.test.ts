// The module and the construct on what the examples leave out. fleet/main.tf is the Terraform side.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { App, Duration, Stack } from "aws-cdk-lib";
import { Template } from "aws-cdk-lib/assertions";
import { AutoScalingGroup } from "aws-cdk-lib/aws-autoscaling";
import * as ecs from "aws-cdk-lib/aws-ecs";
import { Queue } from "aws-cdk-lib/aws-sqs";
import { Headroom } from "../cdk/lib";
import { deployment, evaluate, HERE, ofTemplate, ofType } from "./cloudformation";
import type { Json } from "./deployment";
import { Terraform } from "./terraform";
import { aws, DEPLOY, emptyRelease, run, SCRATCH, scratchFile, startMoto } from "./tools";

let stopMoto: () => void;
let terraform: Terraform;

before(async () => {
  stopMoto = await startMoto();
  terraform = new Terraform("checks/fleet", { release: emptyRelease() });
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
    tick: Duration.seconds(15),
    pools: { db: 200 },
    services: { resize },
    groups: { hosts: { group, ecsCluster: spot.cluster, deadline: Duration.hours(2) } },
  });
  return evaluate(Template.fromStack(stack).toJSON(), {});
}

test("with a tag, the three ways create the same", () => {
  const withClusters = (name: string): Json =>
    ofTemplate({ ManagedTag: "prod", GroupNames: "hosts", Tick: "15s", ClusterArns: `arn:aws:ecs:${HERE}:cluster/${name}` });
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
  assert.match(run("headroom", ["check", "--offline", "--config", ...stored]), /Services: 1. Groups: 1. Errors: 0/);
});

test("Terraform refuses a mistyped key", () => {
  assert.throws(() => terraform.run("plan", "-var", 'more_keys={max_wiat="9s"}'), /services.resize has unknown keys: max_wiat/);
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
  const keys = Object.keys({ ...schema.definitions.service.properties, ...schema.properties.groups.items.properties });
  const inCamelCase = (key: string): string => key.replace(/_./g, (pair) => pair.slice(1).toUpperCase());
  assert.deepEqual(keys.filter((key) => !new RegExp(`readonly ${inCamelCase(key)}\\b`).test(types)), ["cluster"]);
});
