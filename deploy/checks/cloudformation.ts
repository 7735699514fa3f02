// Evaluates a template as CloudFormation would, as far as headroom's own templates need.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parseDocument, visit } from "yaml";
import { type Deployment, inOrder, type Json, mapValues, type Program, statements, variables } from "./deployment";
import { DEPLOY } from "./tools";

export const HERE = "us-east-1:123456789012";

/** With each short tag, such as `!Ref X`, in its long form. */
export function parseTemplate(text: string): Json {
  const document = parseDocument(text, { logLevel: "error" });
  visit(document, {
    Node(_, node) {
      const name = node.tag?.slice(1);
      if (!name) return undefined;
      node.tag = undefined;
      return document.createNode({ [["Ref", "Condition"].includes(name) ? name : `Fn::${name}`]: node });
    },
  });
  return document.toJS();
}

/** The resources whose conditions hold, each with its `Type` and evaluated properties. */
export function evaluate(template: Json, given: Record<string, string>): Json[] {
  const known: Record<string, unknown> = {
    "AWS::Partition": "aws",
    "AWS::Region": "us-east-1",
    "AWS::AccountId": "123456789012",
    "AWS::StackName": "headroom",
    "AWS::NoValue": undefined,
  };
  for (const [name, { Type, Default }] of Object.entries<Json>(template.Parameters ?? {})) {
    const text = String(given[name] ?? Default);
    known[name] = Type === "CommaDelimitedList" ? text.split(",") : Type === "Number" ? Number(text) : text;
  }

  /** Where nothing here depends on a resource's name or ARN, its logical id stands for both. */
  function attribute(id: string, wanted: string): Json {
    if (id in known) return known[id];
    const own = (key: string): string => value(template.Resources[id].Properties[key]);
    const names: Record<string, () => string> = {
      "AWS::AutoScaling::AutoScalingGroup Ref": () => own("AutoScalingGroupName"),
      "AWS::ECS::Cluster Arn": () => `arn:aws:ecs:${HERE}:cluster/${own("ClusterName")}`,
      "AWS::ECS::Cluster Ref": () => own("ClusterName"),
      "AWS::ECS::Service Ref": () => `arn:aws:ecs:${HERE}:service/${own("Cluster")}/${own("ServiceName")}`,
      "AWS::Logs::LogGroup Arn": () => `arn:aws:logs:${HERE}:log-group:${own("LogGroupName")}:*`,
      "AWS::SNS::Topic Ref": () => `arn:aws:sns:${HERE}:${own("TopicName")}`,
      "AWS::SQS::Queue Arn": () => `arn:aws:sqs:${HERE}:${own("QueueName")}`,
      "AWS::SQS::Queue Ref": () => `https://sqs/123456789012/${own("QueueName")}`,
      "AWS::SSM::Document Ref": () => own("Name"),
    };
    return names[`${template.Resources[id]?.Type} ${wanted}`]?.() ?? id;
  }

  const holds = (condition: string): boolean => value(template.Conditions[condition]);
  const functions: Record<string, (argument: Json) => Json> = {
    Ref: (id) => attribute(id, "Ref"),
    Condition: holds,
    "Fn::GetAtt": (path) => attribute(...((Array.isArray(path) ? path : path.split(".")) as [string, string])),
    "Fn::If": ([condition, yes, no]) => (holds(condition) ? yes : no),
    "Fn::Not": ([one]) => !one,
    "Fn::And": (all) => all.every(Boolean),
    "Fn::Or": (all) => all.some(Boolean),
    "Fn::Equals": ([a, b]) => String(a) === String(b),
    "Fn::Join": ([between, items]) => items.join(between),
    "Fn::Split": ([between, text]) => text.split(between),
    "Fn::Sub": (argument) => {
      const [text, own = {}] = [argument].flat();
      return text.replace(/\$\{([\w:]+)\}/g, (_: string, name: string) => own[name] ?? attribute(name, "Ref"));
    },
  };

  function value(node: Json): Json {
    if (typeof node !== "object" || node === null) return node;
    if (Array.isArray(node)) return node.map(value);
    const [key = "", ...more] = Object.keys(node);
    const fields = mapValues(node, value);
    return more.length === 0 && functions[key] ? functions[key](fields[key]) : fields;
  }

  const made = Object.entries<Json>(template.Resources).filter(([, { Condition }]) => !Condition || holds(Condition));
  return made.map(([id, { Type, Properties }]) => {
    const common = Type === "AWS::Serverless::Function" ? value(template.Globals.Function) : {};
    const own = value(Properties);
    const Variables = { ...common.Environment?.Variables, ...own?.Environment?.Variables };
    return { ...common, ...own, Variables, id, Type };
  });
}

export function ofType(resources: Json[], ...types: string[]): Json[] {
  return resources.filter(({ Type }) => types.includes(Type));
}

/** SAM has a function's rules and retries within it, and CDK beside it. */
function program(resources: Json[], own: Json): Program {
  const byId = (id: string): Json => resources.find((resource) => resource.id === id);
  const rules = ofType(resources, "AWS::Events::Rule")
    .filter((rule) => rule.Targets[0].Arn === own.id)
    .map((rule) => ({ Schedule: rule.ScheduleExpression, Pattern: rule.EventPattern, ...rule.Targets[0] }));
  const events = [...rules, ...Object.values<Json>(own.Events ?? {}).map((event) => event.Properties)];
  const retries = (policy: Json): unknown[] => [policy?.MaximumRetryAttempts, policy?.MaximumEventAgeInSeconds];
  const invoke = ofType(resources, "AWS::Lambda::EventInvokeConfig").find((one) => one.FunctionName === own.id);
  return {
    settings: [
      ...[own.Runtime, own.Handler, own.Architectures, own.MemorySize, own.Timeout],
      ...retries(own.EventInvokeConfig ?? invoke),
      byId(own.LoggingConfig.LogGroup).RetentionInDays,
      own.ReservedConcurrentExecutions ?? -1,
      [own.VpcConfig?.SubnetIds ?? [], own.VpcConfig?.SecurityGroupIds ?? []],
    ],
    queues: ofType(resources, "AWS::Lambda::EventSourceMapping")
      .filter((mapping) => mapping.FunctionName === own.id)
      .map((mapping) => mapping.EventSourceArn),
    variables: variables(own.Variables),
    role: statements({ Statement: byId(own.Role).Policies[0].PolicyDocument.Statement.filter(Boolean) }),
    triggers: inOrder(events.map((event) => [event.Schedule ?? event.Pattern, ...retries(event.RetryPolicy)])),
  };
}

function alarm(own: Json): unknown[] {
  const [query, dimension] = [own.Metrics?.[0], own.Dimensions?.[0]];
  return [
    query
      ? [query.Expression, query.Period]
      : [own.Namespace, own.MetricName, { [dimension.Name]: dimension.Value }, own.Statistic, own.Period],
    [own.EvaluationPeriods, own.DatapointsToAlarm ?? 0, own.ComparisonOperator, own.Threshold, own.TreatMissingData],
    [own.AlarmActions, own.OKActions],
    own.WarmUpConfiguration,
  ];
}

export function deployment(resources: Json[]): Deployment {
  const functions = ofType(resources, "AWS::Serverless::Function", "AWS::Lambda::Function");
  const alarms = ofType(resources, "AWS::CloudWatch::Alarm");
  return {
    functions: Object.fromEntries(functions.map((own) => [own.FunctionName, program(resources, own)])),
    alarms: Object.fromEntries(alarms.map((own) => [own.AlarmDescription, alarm(own)])),
    probe: ofType(resources, "AWS::SSM::Document").map((own) => [own.Name, own.Content]),
    dashboard: ofType(resources, "AWS::CloudWatch::Dashboard").map((own) => JSON.parse(own.DashboardBody)),
  };
}

/** What template.yaml creates with these parameters. */
export function ofTemplate(parameters: Record<string, string>): Deployment {
  const template = parseTemplate(readFileSync(join(DEPLOY, "../template.yaml"), "utf8"));
  return deployment(evaluate(template, { ConfigPath: "/headroom", ...parameters }));
}
