// The roles, evaluated by iam-simulate. The Rust tests show that their actions are those that the programs call.

import assert from "node:assert/strict";
import { test } from "node:test";
import { runSimulation } from "@cloud-copilot/iam-simulate";
import { sharedPolicy } from "../cdk/lib/shared";
import { HERE, ofTemplate } from "./cloudformation";
import { type Statement, statements } from "./deployment";

interface Request {
  resource: string;
  context?: Record<string, string | string[]>;
}

/** Actions, and their request for whoever is named. The owner is "ours", and a neighbour "theirs". */
type Calls = [actions: string, request: (whose: string) => Request][];

const arn = (service: string, resource: string): string => `arn:aws:${service}:${HERE}:${resource}`;
const tagged = (whose: string): Record<string, string> => ({ "aws:ResourceTag/headroom:managed": whose });
const inCluster = (kind: string) => (whose: string) => ({
  resource: arn("ecs", `${kind}/${whose}/1`),
  context: { "ecs:cluster": arn("ecs", `cluster/${whose}`) },
});
const group = (whose: string): Request => ({
  resource: arn("autoscaling", `autoScalingGroup:1:autoScalingGroupName/${whose}`),
  context: tagged(whose),
});
const common = (program: string): Calls => [
  ["ssm:GetParametersByPath", (whose) => ({ resource: arn("ssm", `parameter/${whose}`) })],
  [
    "logs:CreateLogStream logs:PutLogEvents",
    (whose) => ({ resource: arn("logs", `log-group:/aws/lambda/${whose.replace("ours", "headroom")}-${program}:log-stream:1`) }),
  ],
];

const SCALER: Calls = [
  ["sqs:GetQueueUrl sqs:GetQueueAttributes", (whose) => ({ resource: arn("sqs", whose), context: tagged(whose) })],
  [
    "ecs:DescribeServices ecs:ListTagsForResource ecs:UpdateService",
    (whose) => ({ resource: arn("ecs", `service/ours/${whose}`), context: tagged(whose) }),
  ],
  ["autoscaling:SetDesiredCapacity", group],
  ["ecs:DescribeTasks ecs:GetTaskProtection", inCluster("task")],
  ["ecs:ListTasks", inCluster("container-instance")],
  ["cloudwatch:PutMetricData", (whose) => ({ resource: "*", context: { "cloudwatch:namespace": whose } })],
  [
    "sqs:SendMessage sqs:ReceiveMessage sqs:DeleteMessage",
    (whose) => ({ resource: arn("sqs", `${whose.replace("ours", "headroom")}-ticks`) }),
  ],
  ["ssm:GetParameter", (whose) => ({ resource: arn("ssm", `parameter/${whose}/redis`) })],
  ["secretsmanager:GetSecretValue", (whose) => ({ resource: arn("secretsmanager", `secret:${whose}-a1b2c3`) })],
  ...common("scaler"),
];
const HOOKS: Calls = [["autoscaling:RecordLifecycleActionHeartbeat autoscaling:CompleteLifecycleAction", group]];
const DRAINER: Calls = [
  ...HOOKS,
  ["ssm:SendCommand", (whose) => ({ resource: arn("ssm", `document/${whose.replace("ours", "headroom")}-probe`) })],
  [
    "ssm:SendCommand",
    (whose) => ({ resource: arn("ec2", "instance/i-1"), context: { "ssm:resourceTag/aws:autoscaling:groupName": whose } }),
  ],
  ["ecs:ListContainerInstances", (whose) => ({ resource: arn("ecs", `cluster/${whose}`) })],
  ["ecs:DescribeContainerInstances ecs:UpdateContainerInstancesState ecs:ListTasks", inCluster("container-instance")],
  ["ecs:DescribeTasks", inCluster("task")],
  ...common("drainer"),
];
const AGENT: Calls = [
  ["ecs:UpdateTaskProtection ecs:DescribeTasks", inCluster("task")],
  ["ecs:DescribeServices", inCluster("service")],
  ["ecs:ListTasks ecs:DescribeContainerInstances", inCluster("container-instance")],
];
/** IAM cannot narrow these to a resource. */
const UNNARROWED = /^(autoscaling:Describe|cloudwatch:GetMetricData|ecs:DescribeTaskDefinition|ssm:ListCommandInvocations)/;

async function isAllowed(role: Statement[], action: string, { resource, context }: Request): Promise<boolean> {
  const Statement = role.map(({ Condition, ...rest }) => (Object.keys(Condition).length ? { ...rest, Condition } : rest));
  const request = {
    principal: "arn:aws:iam::123456789012:role/headroom",
    action,
    resource: { resource, accountId: "123456789012" },
    contextVariables: { "aws:RequestedRegion": "us-east-1", ...context },
  };
  const identityPolicies = [{ name: "role", policy: { Version: "2012-10-17", Statement } }];
  const result = await runSimulation({ request, identityPolicies, serviceControlPolicies: [], resourceControlPolicies: [] }, {});
  assert(result.resultType !== "error", `${action} on ${resource}: ${JSON.stringify(result)}`);
  return result.overallResult === "Allowed";
}

/** Every action of the role is tried, so a new one fails here until it has a request. */
async function prove(role: Statement[] | undefined, calls: Calls): Promise<void> {
  assert(role);
  const listed = calls.flatMap(([actions, request]) => actions.split(" ").map((action) => ({ action, request })));
  for (const { action, request } of listed) {
    const answers: boolean[] = [await isAllowed(role, action, request("ours")), await isAllowed(role, action, request("theirs"))];
    assert.deepEqual(answers, [true, false], `${action} on ${request("ours").resource}`);
  }
  for (const action of role.flatMap(({ Action }) => Action).filter((one) => !listed.some((call) => call.action === one))) {
    assert.match(action, UNNARROWED);
    assert(await isAllowed(role, action, { resource: "*" }), action);
  }
}

function role(program: string, parameters: Record<string, string>): Statement[] | undefined {
  const SecretArns = `arn:*:ssm:*:*:parameter/ours/redis,${arn("secretsmanager", "secret:ours-a1b2c3")}`;
  const always = { SecretArns, ConfigPath: "/ours", Namespace: "ours", ClusterArns: arn("ecs", "cluster/ours") };
  return ofTemplate({ ...always, ...parameters }).functions[`headroom-${program}`]?.role;
}

function lists(name: string): Record<string, string> {
  return { ServiceArns: arn("ecs", `service/ours/${name}`), QueueArns: arn("sqs", name), ScaledGroupNames: `first,${name}` };
}

test("the scaler, by lists", () => prove(role("scaler", lists("ours")), SCALER));
test("the scaler, by a prefix", () => prove(role("scaler", lists("ou*")), SCALER));
test("the scaler, by a tag", () => prove(role("scaler", { ManagedTag: "ours" }), SCALER));
test("the drainer", () => prove(role("drainer", { GroupNames: "first,ours" }), DRAINER));

test("the agent in a task", () =>
  prove(statements(sharedPolicy("agent-run", { ClusterArns: [arn("ecs", "cluster/ours")] }).toJSON()), AGENT));

test("the agent on a host", () =>
  prove(statements(sharedPolicy("agent-host", { GroupArns: [group("ours").resource] }).toJSON()), HOOKS));

test("the person on call may set a pin, and no other tag", async () => {
  const onCall = statements(sharedPolicy("on-call", {}).toJSON());
  const resources = { ecs: arn("ecs", "service/ours/ours"), autoscaling: group("ours").resource };
  for (const action of ["ecs:TagResource", "ecs:UntagResource", "autoscaling:CreateOrUpdateTags", "autoscaling:DeleteTags"]) {
    const resource = action.startsWith("ecs") ? resources.ecs : resources.autoscaling;
    const mayTag = (key: string): Promise<boolean> => isAllowed(onCall, action, { resource, context: { "aws:TagKeys": [key] } });
    assert.deepEqual(await Promise.all(["pin", "cap:note", "managed"].map((key) => mayTag(`headroom:${key}`))), [true, true, false], action);
  }
});

test("a function that is not asked for gets no role", () => {
  assert.deepEqual([role("drainer", lists("ours")), role("scaler", { GroupNames: "ours" })], [undefined, undefined]);
});
