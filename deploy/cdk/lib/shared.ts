// The files of deploy/shared, from which every way to deploy takes its roles, alarms and probe.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { CfnResource } from "aws-cdk-lib";
import { PolicyDocument } from "aws-cdk-lib/aws-iam";
import type { ITopic } from "aws-cdk-lib/aws-sns";
import type { Construct } from "constructs";

export type Lists = Record<string, string[]>;

/** With each `${Name}` that `values` has filled in. */
export function sharedText(file: string, values: Record<string, string> = {}): string {
  const text = readFileSync(join(__dirname, "../../shared", file), "utf8");
  return text.replace(/\$\{(\w+)\}/g, (whole, name: string) => values[name] ?? whole);
}

/** Each `$Name` stands for one of `lists`. A statement is left out if one of its lists is empty. */
export function sharedPolicy(name: string, lists: Lists): PolicyDocument {
  const listFor = (placeholder: string): string[] => {
    const list = lists[placeholder.slice(1)];
    if (!list) throw new Error(`the policy ${name} needs ${placeholder}`);
    return [...new Set(list)];
  };
  const fill = (_: string, value: unknown): unknown =>
    typeof value === "string" && value.startsWith("$") ? listFor(value) : value;
  const { Statement } = JSON.parse(sharedText(`iam/${name}.json`)) as { Statement: unknown[] };
  const statements = Statement.map((statement) => JSON.stringify(statement))
    .filter((text) => (text.match(/\$\w+/g) ?? []).every((placeholder) => listFor(placeholder).length > 0))
    .map((text) => JSON.parse(text, fill) as unknown);
  return PolicyDocument.fromJson({ Statement: statements });
}

/** `group` is scaler, drainer or owner. */
export function addAlarms(scope: Construct, group: string, topic: ITopic, Namespace: string, Owner = "none"): void {
  if (!/^[A-Za-z0-9_-]{1,64}$/.test(Owner)) throw new Error(`the owner ${Owner} must be up to 64 letters, digits, - and _`);
  const alarms = JSON.parse(sharedText("alarms.json", { Namespace, Owner })) as Record<string, Record<string, object>>;
  for (const [id, alarm] of Object.entries(alarms[group] ?? {})) {
    const properties = { ...alarm, AlarmActions: [topic.topicArn], OKActions: [topic.topicArn] };
    new CfnResource(scope, id, { type: "AWS::CloudWatch::Alarm", properties });
  }
}
