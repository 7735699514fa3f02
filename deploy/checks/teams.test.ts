// A platform and two teams, each with a state of its own.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { App, Stack } from "aws-cdk-lib";
import { Template } from "aws-cdk-lib/assertions";
import { BaseService } from "aws-cdk-lib/aws-ecs";
import { Role } from "aws-cdk-lib/aws-iam";
import { Topic } from "aws-cdk-lib/aws-sns";
import { Queue } from "aws-cdk-lib/aws-sqs";
import { HeadroomTeam } from "../cdk/lib";
import { deployment, evaluate, HERE, ofType, parseTemplate } from "./cloudformation";
import { type Json, statements } from "./deployment";
import { Terraform } from "./terraform";
import { aws, DEPLOY, emptyRelease, run, SCRATCH, startMoto } from "./tools";

let stopMoto: () => void;
let [platform, payments, search]: Terraform[] = [];

before(async () => {
  stopMoto = await startMoto();
  platform = new Terraform("checks/platform", { release: emptyRelease() });
  [payments, search] = ["payments", "search"].map((owner) => new Terraform("checks/team", { owner }, `checks/${owner}`));
  [platform, payments, search].forEach((own) => own?.run("apply", "-auto-approve"));
});
after(() => stopMoto());

function json(...args: string[]): Json {
  return JSON.parse(aws(...args, "--output", "json"));
}

function scalerRole(): string {
  return aws("lambda", "get-function", "--function-name", "headroom-scaler", "--query", "Configuration.Role").split("/")[1] ?? "";
}

test("the module, the construct and the template give a team the same entry, permissions and alarms", () => {
  const stack = new Stack(new App({ outdir: join(SCRATCH, "cdk.out") }));
  const service = BaseService.fromServiceArnWithCluster(stack, "Worker", `arn:aws:ecs:${HERE}:service/prod/payments`);
  const topic = `arn:aws:sns:${HERE}:payments`;
  new HeadroomTeam(stack, "Headroom", {
    owner: "payments",
    scalerRole: Role.fromRoleName(stack, "Role", scalerRole()),
    alarmTopic: Topic.fromTopicArn(stack, "Topic", topic),
    services: { worker: { service, queue: Queue.fromQueueArn(stack, "Queue", `arn:aws:sqs:${HERE}:payments`), maxTasks: 9 } },
  });
  const resources = evaluate(Template.fromStack(stack).toJSON(), {});
  const [[entry], [policy]] = [ofType(resources, "AWS::SSM::Parameter"), ofType(resources, "AWS::IAM::Policy")];
  assert.deepEqual(JSON.parse(json("ssm", "get-parameter", "--name", entry.Name).Parameter.Value), JSON.parse(entry.Value));
  const granted = json("iam", "get-role-policy", "--role-name", scalerRole(), "--policy-name", policy.PolicyName);
  assert.deepEqual(statements(granted.PolicyDocument), statements(policy.PolicyDocument));

  const file = join(DEPLOY, "owner.yaml");
  run("cfn-lint", ["--template", file]);
  const { alarms } = deployment(evaluate(parseTemplate(readFileSync(file, "utf8")), { Owner: "payments", AlarmTopicArn: topic }));
  assert.equal(Object.keys(alarms).length, 4);
  assert.deepEqual([deployment(resources).alarms, payments?.deployment().alarms], [alarms, alarms]);
});

test("destroying one team touches neither the other nor the platform", () => {
  const services = (): string[] => {
    const values = json("ssm", "get-parameters-by-path", "--path", "/headroom", "--recursive", "--query", "Parameters[].Value");
    return values.map((value: string) => JSON.parse(value).services[0].owner).sort();
  };
  assert.deepEqual(services(), ["payments", "search"]);
  payments?.run("destroy", "-auto-approve");
  assert.deepEqual(services(), ["search"]);
  assert.deepEqual(json("iam", "list-role-policies", "--role-name", scalerRole()).PolicyNames.sort(), ["scaler", "team-search"]);
  [platform, search].forEach((own) => assert.match(own?.run("plan", "-detailed-exitcode") ?? "", /No changes/));
});
