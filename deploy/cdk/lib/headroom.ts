import { Aws, type Duration, Stack, Tags } from "aws-cdk-lib";
import { CfnAutoScalingGroup, CfnLifecycleHook } from "aws-cdk-lib/aws-autoscaling";
import { CfnDashboard } from "aws-cdk-lib/aws-cloudwatch";
import { CfnService } from "aws-cdk-lib/aws-ecs";
import { Rule } from "aws-cdk-lib/aws-events";
import { LambdaFunction } from "aws-cdk-lib/aws-events-targets";
import type { IFunction } from "aws-cdk-lib/aws-lambda";
import { CfnDocument, StringParameter } from "aws-cdk-lib/aws-ssm";
import { Construct, type IConstruct } from "constructs";
import { type DrainedGroup, groupDocument, queuesOf, type ScaledService, serviceDocument, servicesOf } from "./entries";
import { type CommonProps, Program } from "./program";
import { type Lists, sharedText } from "./shared";

export interface HeadroomProps extends CommonProps {
  /** The services to scale, each under a key that names its SSM parameter. */
  readonly services?: Record<string, ScaledService>;
  /** The groups to drain. The construct adds the hook to each. */
  readonly groups?: Record<string, DrainedGroup>;
  /** The most tasks of each pool, by its name. */
  readonly pools?: Record<string, number>;
  /**
   * Lets the scaler use whatever has the tag `headroom:managed` with this value, in place of a list of ARNs.
   * The services, groups and queues that this app creates are tagged for you.
   */
  readonly managedTag?: string;
  /** The time between the scaler's ticks, from 10 seconds to the default of a minute. */
  readonly tick?: Duration;
  readonly dashboard?: boolean;
}

type Settled = HeadroomProps & { readonly name: string; readonly namespace: string };

const HERE = `${Aws.REGION}:${Aws.ACCOUNT_ID}`;

function groupArn(name: string): string {
  return `arn:${Aws.PARTITION}:autoscaling:*:*:autoScalingGroup:*:autoScalingGroupName/${name}`;
}

/** The scaler if there are services, and the drainer if there are groups, with their configuration and roles. */
export class Headroom extends Construct {
  /** For the command line's `--config-path`. */
  readonly configPath: string;
  readonly scaler?: IFunction;
  readonly drainer?: IFunction;

  constructor(scope: Construct, id: string, given: HeadroomProps) {
    super(scope, id);
    const props = { ...given, name: given.name ?? "headroom", namespace: given.namespace ?? "Headroom" };
    const [services, groups] = [Object.values(props.services ?? {}), Object.values(props.groups ?? {})];
    this.configPath = `/${props.name}`;
    const clusters = [...services.flatMap(servicesOf).map(({ cluster }) => cluster), ...groups.map((one) => one.ecsCluster)];
    const lists = {
      Region: [Aws.REGION],
      ConfigArns: ["", "/*"].map((end) => `arn:${Aws.PARTITION}:ssm:${HERE}:parameter${this.configPath}${end}`),
      ClusterArns: clusters.flatMap((cluster) => cluster?.clusterArn ?? []),
    };
    if (services.length > 0 || props.managedTag) this.scaler = this.addScaler(props, lists);
    if (groups.length > 0) this.drainer = this.addDrainer(props, lists);
    if (props.dashboard) {
      new CfnDashboard(this, "Dashboard", {
        dashboardName: `${props.name}-${Aws.REGION}`,
        dashboardBody: sharedText("dashboard.json", { Namespace: props.namespace, Region: Aws.REGION }),
      });
    }
  }

  private store(key: string, document: unknown): StringParameter {
    const stringValue = Stack.of(this).toJsonString(document);
    return new StringParameter(this, key, { parameterName: `${this.configPath}/${key}`, stringValue });
  }

  private addScaler(props: Settled, common: Lists): IFunction {
    const [entries, tag, tick] = [Object.entries(props.services ?? {}), props.managedTag, props.tick?.toSeconds() ?? 60];
    if (tick < 10 || tick > 60) throw new Error("tick must be from 10 to 60 seconds");
    for (const [key, entry] of entries) {
      if (!entry.service === !entry.group) throw new Error(`services.${key} needs either a service or a group`);
      this.store(`services/${key}`, serviceDocument(entry));
    }
    const pools = Object.entries(props.pools ?? {}).map(([pool, max_tasks]) => ({ pool, max_tasks }));
    if (pools.length > 0) this.store("pools", { pools });

    const services = entries.flatMap(([, entry]) => servicesOf(entry));
    const groups = entries.flatMap(([, { group }]) => group ?? []);
    const queues = entries.flatMap(([, entry]) => queuesOf(entry));
    [...services, ...groups].forEach(refuseFixedCount);
    if (tag) [...services, ...groups, ...queues].forEach((owned) => Tags.of(owned).add("headroom:managed", tag));
    const lists = {
      ...common,
      Namespace: [props.namespace],
      ManagedTag: tag ? [tag] : [],
      ...(tag && { ClusterArns: [`arn:${Aws.PARTITION}:ecs:${HERE}:cluster/*`] }),
      ServiceArns: tag ? [] : services.map((service) => service.serviceArn),
      QueueArns: tag ? [] : queues.map((queue) => queue.queueArn),
      ScaledGroupArns: tag ? [] : groups.map((group) => groupArn(group.autoScalingGroupName)),
      AllIfGroupsAreScaled: tag || groups.length > 0 ? ["*"] : [],
    };
    const environment = { HEADROOM_TICK: `${tick}s`, HEADROOM_ALARMS: String(props.alarmTopic !== undefined) };
    return new Program(this, "Scaler", { ...props, program: "scaler", environment, lists }).function;
  }

  private addDrainer(props: Settled, common: Lists): IFunction {
    const withScript = (_: string, value: unknown): unknown => (value === "$Script" ? sharedText("probe.sh") : value);
    const probe = new CfnDocument(this, "Probe", {
      name: `${props.name}-probe`,
      documentType: "Command",
      updateMethod: "NewVersion",
      content: JSON.parse(sharedText("probe-document.json"), withScript),
    });
    const entries = Object.entries(props.groups ?? {});
    const names = entries.map(([, { group }]) => group.autoScalingGroupName);
    const lists = {
      ...common,
      GroupNames: names,
      GroupArns: names.map(groupArn),
      ProbeDocumentArn: [`arn:${Aws.PARTITION}:ssm:${HERE}:document/${probe.ref}`],
      InstanceArns: [`arn:${Aws.PARTITION}:ec2:${HERE}:instance/*`],
    };
    const environment = { HEADROOM_PROBE_DOCUMENT: probe.ref };
    const drainer = new Program(this, "Drainer", { ...props, program: "drainer", environment, lists });
    new Rule(drainer, "Terminating", {
      eventPattern: { source: ["aws.autoscaling"], detailType: ["EC2 Instance-terminate Lifecycle Action"] },
      targets: [new LambdaFunction(drainer.function)],
    });
    for (const [key, entry] of entries) {
      const lifecycleHookName = entry.hook ?? `${props.name}-drain`;
      const hook = new CfnLifecycleHook(this, `hooks/${key}`, {
        lifecycleHookName,
        autoScalingGroupName: entry.group.autoScalingGroupName,
        lifecycleTransition: "autoscaling:EC2_INSTANCE_TERMINATING",
        heartbeatTimeout: 3600,
        defaultResult: "CONTINUE",
      });
      // A hook that nobody answers holds each instance for its hour.
      hook.node.addDependency(drainer, this.store(`groups/${key}`, groupDocument(entry, lifecycleHookName)));
    }
    return drainer.function;
  }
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
