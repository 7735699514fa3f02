// The two examples with a broker.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { evaluate, ofType } from "./cloudformation";
import { Terraform } from "./terraform";
import { aws, DEPLOY, emptyRelease, run, SCRATCH, scratchFile, startMoto } from "./tools";

let stopMoto: () => void;

before(async () => {
  stopMoto = await startMoto();
});
after(() => stopMoto());

test("Terraform's example deploys a dry run that passes headroom check", () => {
  aws("ecs", "create-cluster", "--cluster-name", "prod");
  aws("ecs", "register-task-definition", "--family", "shop", "--container-definitions", '[{"name":"worker","image":"shop","memory":128}]');
  aws("ecs", "create-service", "--cluster", "prod", "--service-name", "shop-jobs", "--task-definition", "shop", "--desired-count", "1");
  const terraform = new Terraform("terraform/example-broker", {
    release: emptyRelease(),
    service_arn: "arn:aws:ecs:us-east-1:123456789012:service/prod/shop-jobs",
    subnet_ids: [aws("ec2", "describe-subnets", "--query", "Subnets[0].SubnetId")],
    redis_security_group_id: aws("ec2", "describe-security-groups", "--query", "SecurityGroups[0].GroupId"),
  });
  terraform.run("apply", "-auto-approve");
  assert.match(run("headroom", ["check", "--config-path", "/headroom"]), /Services: 1. Groups: 0. Errors: 0/);
});

test("the CDK example synthesises a valid configuration", () => {
  const context = [`release=${emptyRelease()}`, "workerImage=shop:1", "redisSecurityGroup=sg-0123456789abcdef0"].flatMap((one) => ["-c", one]);
  const output = join(SCRATCH, "cdk-broker.out");
  run("cdk", ["synth", "--app", "npx tsx broker.ts", "--no-lookups", "--output", output, ...context], join(DEPLOY, "cdk/example"));
  const resources = evaluate(JSON.parse(readFileSync(join(output, "shop.template.json"), "utf8")), {});
  const stored = ofType(resources, "AWS::SSM::Parameter").map(({ id, Value }) => scratchFile(`${id}.json`, Value));
  assert.match(run("headroom", ["check", "--offline", "--config", ...stored]), /Services: 1. Groups: 0. Errors: 0/);
});
