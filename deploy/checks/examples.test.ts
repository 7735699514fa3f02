// The two examples and the template, for the same workers.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { deployment, evaluate, HERE, ofTemplate, ofType, parseTemplate } from "./cloudformation";
import { type Deployment, type Json, mapValues } from "./deployment";
import { Terraform } from "./terraform";
import { aws, DEPLOY, emptyRelease, run, SCRATCH, scratchFile, startMoto } from "./tools";

let stopMoto: () => void;
let terraform: Terraform;

before(async () => {
  stopMoto = await startMoto();
  terraform = new Terraform("terraform/example", {
    release: emptyRelease(),
    agent_image: "headroom-agent:1",
    worker_image: "worker:1",
    render_ami: aws("ec2", "describe-images", "--query", "Images[0].ImageId"),
    subnet_ids: [aws("ec2", "describe-subnets", "--query", "Subnets[0].SubnetId")],
  });
  terraform.run("apply", "-auto-approve");
});
after(() => stopMoto());

function check(...source: string[]): Json {
  return JSON.parse(run("headroom", ["check", "--json", ...source]));
}

/** With the lists that `headroom check` prints. */
function templateForTheSameWorkers(): Deployment {
  const lists = mapValues(check("--config-path", "/headroom").parameters, (list: string[]) => list.join(","));
  return ofTemplate({ ...lists, AlarmTopicArn: `arn:aws:sns:${HERE}:headroom-alarms`, CreateDashboard: "true" });
}

test("the configuration that Terraform stored passes headroom check", () => {
  const { ok, services, groups } = check("--config-path", "/headroom");
  assert.deepEqual([ok, services, groups], [true, ["prod/orders-worker", "ec2:groups/render-hosts"], ["render-hosts"]]);
});

test("Terraform creates what the template does", () => {
  const created = terraform.deployment();
  assert.deepEqual([Object.keys(created.functions).length, Object.keys(created.alarms).length], [2, 10]);
  assert.deepEqual(created, templateForTheSameWorkers());
});

test("an alarm on missing data waits for a new deployment's first runs", () => {
  const template = parseTemplate(readFileSync(join(DEPLOY, "../template.yaml"), "utf8"));
  const alarms = ofType(evaluate(template, { GroupNames: "hosts", ManagedTag: "prod", AlarmTopicArn: "topic" }), "AWS::CloudWatch::Alarm");
  const onMissingData = alarms.filter((alarm) => alarm.TreatMissingData === "breaching");
  assert.deepEqual(onMissingData.map(({ id }) => id), ["NoTickAlarm", "NoSweepAlarm"]);
  for (const { WarmUpConfiguration, EvaluationPeriods, Period } of onMissingData) {
    assert.ok(WarmUpConfiguration.WarmUpPeriodDurationInMinutes * 60 > EvaluationPeriods * Period);
  }
});

test("the CDK example synthesises, passes cfn-lint and headroom check, and creates what the template does", () => {
  const context = [`release=${SCRATCH}`, "agentImage=headroom-agent:1", "workerImage=worker:1"].flatMap((one) => ["-c", one]);
  run("cdk", ["synth", "--no-lookups", "--output", join(SCRATCH, "cdk.out"), ...context], join(DEPLOY, "cdk/example"));
  const file = join(SCRATCH, "cdk.out/workers.template.json");
  // CDK itself writes a DependsOn that a reference already implies.
  run("cfn-lint", ["--ignore-checks", "W3005", "--template", file]);

  const resources = evaluate(JSON.parse(readFileSync(file, "utf8")), {});
  assert.deepEqual(deployment(resources), templateForTheSameWorkers());
  assert.equal(ofType(resources, "AWS::ECS::Service")[0].DesiredCount, undefined);
  const stored = ofType(resources, "AWS::SSM::Parameter").map(({ id, Value }) => scratchFile(`${id}.json`, Value));
  assert.deepEqual(check("--config", ...stored), check("--config-path", "/headroom"));
});

test("the released template passes cfn-lint, and differs only in where its code is", () => {
  const awk = ["-v", "version=1.2.3", "-v", "architectures=x86_64", "-f", "released-template.awk", "../template.yaml"];
  const released = run("awk", awk, DEPLOY);
  run("cfn-lint", ["--template", scratchFile("released.yaml", released)]);
  const parameters = { GroupNames: "hosts", ManagedTag: "prod", ClusterArns: "*", ConfigPath: "/headroom" };
  const resources = evaluate(parseTemplate(released), { ...parameters, CodeBucket: "code", CodePrefix: "in/" });
  assert.deepEqual(deployment(resources), ofTemplate(parameters));
  assert.deepEqual(
    ofType(resources, "AWS::Serverless::Function").map(({ CodeUri }) => CodeUri),
    ["scaler", "drainer"].map((program) => ({ Bucket: "code", Key: `in/headroom-${program}-1.2.3-x86_64.zip` })),
  );
});

test("a second plan is empty, though headroom has changed the counts and someone has set a pin", () => {
  run("headroom", ["pin", "orders-worker", "--tasks", "5", "--for", "1h", "--reason", "sale", "--config-path", "/headroom"]);
  aws("ecs", "update-service", "--cluster", "prod", "--service", "orders-worker", "--desired-count", "7");
  aws("autoscaling", "set-desired-capacity", "--auto-scaling-group-name", "render-hosts", "--desired-capacity", "2");
  assert.match(terraform.run("plan", "-detailed-exitcode"), /No changes/);
});
