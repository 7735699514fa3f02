// What the platform's construct and a team's share: entries in SSM, and the permissions that they need.

import { Aws, Stack } from "aws-cdk-lib";
import { CfnScalableTarget } from "aws-cdk-lib/aws-applicationautoscaling";
import { CfnAutoScalingGroup } from "aws-cdk-lib/aws-autoscaling";
import { CfnService } from "aws-cdk-lib/aws-ecs";
import { StringParameter } from "aws-cdk-lib/aws-ssm";
import type { Construct, IConstruct } from "constructs";
import { type Broker, brokerDocument, queuesOf, type ScaledService, secretArnsOf, serviceDocument, servicesOf } from "./entries";
import type { Lists } from "./shared";

export interface Entries {
  /** The services to scale, each under a key that names its SSM parameter. */
  readonly services?: Record<string, ScaledService>;
  /** By their names. */
  readonly brokers?: Record<string, Broker>;
}

export const HERE = `${Aws.REGION}:${Aws.ACCOUNT_ID}`;

export function groupArn(name: string): string {
  return `arn:${Aws.PARTITION}:autoscaling:*:*:autoScalingGroup:*:autoScalingGroupName/${name}`;
}

export function store(scope: Construct, path: string, key: string, document: unknown): StringParameter {
  const stringValue = Stack.of(scope).toJsonString(document);
  return new StringParameter(scope, key, { parameterName: `${path}/${key}`, stringValue });
}

function targetsOf(entry: ScaledService): IConstruct[] {
  return [...servicesOf(entry), ...(entry.group ? [entry.group] : [])];
}

export function storeEntries(scope: Construct, path: string, { services = {}, brokers = {} }: Entries): void {
  for (const [key, entry] of Object.entries(services)) {
    if (!entry.service === !entry.group) throw new Error(`services.${key} needs either a service or a group`);
    if (!entry.broker === (queuesOf(entry).length < [entry.queue].flat().length)) {
      throw new Error(`services.${key} needs queue constructs for SQS, or a broker and its queues' names`);
    }
    targetsOf(entry).forEach(refuseFixedCount);
    // It is looked at last, since a policy may be added after this.
    if (!entry.dryRun) scope.node.addValidation({ validate: () => servicesOf(entry).flatMap(rivalsOf) });
    store(scope, path, `services/${key}`, serviceDocument(entry));
  }
  Object.entries(brokers).forEach(([name, broker]) => store(scope, path, `brokers/${name}`, brokerDocument(name, broker)));
}

export function resourcesOf({ services = {} }: Entries): IConstruct[] {
  return Object.values(services).flatMap((entry) => [...targetsOf(entry), ...queuesOf(entry)]);
}

/** What the scaler's role needs for these entries. */
export function listsFor(entries: Entries, moreSecrets: readonly string[] = []): Lists {
  const all = Object.values(entries.services ?? {});
  const [services, groups] = [all.flatMap(servicesOf), all.flatMap(({ group }) => group ?? [])];
  const SecretArns = [...Object.values(entries.brokers ?? {}).flatMap(secretArnsOf), ...moreSecrets];
  return {
    Region: [Aws.REGION],
    ClusterArns: services.map(({ cluster }) => cluster.clusterArn),
    ServiceArns: services.map((service) => service.serviceArn),
    QueueArns: all.flatMap(queuesOf).map((queue) => queue.queueArn),
    ScaledGroupArns: groups.map((group) => groupArn(group.autoScalingGroupName)),
    AllIfGroupsAreScaled: groups.length > 0 ? ["*"] : [],
    SecretArns,
  };
}

/** QueueProcessingFargateService and its kin always add policies of their own. */
function rivalsOf({ node }: IConstruct): string[] {
  const remedy = 'remove them with service.node.tryRemoveChild("TaskCount"), or set dryRun';
  const hasTarget = node.findAll().some((child) => child instanceof CfnScalableTarget);
  return hasTarget ? [`${node.path} has scaling policies that would fight headroom; ${remedy}`] : [];
}

/** CloudFormation would set a stated count again on later deployments. */
function refuseFixedCount({ node }: IConstruct): void {
  const resource = node.defaultChild;
  if (resource instanceof CfnService && resource.desiredCount !== undefined) {
    throw new Error(`remove desiredCount from ${node.path}, because each deployment would reset headroom's count`);
  }
  if (resource instanceof CfnAutoScalingGroup && resource.desiredCapacity !== undefined) {
    throw new Error(`remove desiredCapacity from ${node.path}, because each deployment would reset headroom's count`);
  }
}
