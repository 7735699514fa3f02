import { Aws, Duration, Tags } from "aws-cdk-lib";
import { CfnLifecycleHook } from "aws-cdk-lib/aws-autoscaling";
import { CfnDashboard } from "aws-cdk-lib/aws-cloudwatch";
import { Rule } from "aws-cdk-lib/aws-events";
import { LambdaFunction } from "aws-cdk-lib/aws-events-targets";
import type { IFunction } from "aws-cdk-lib/aws-lambda";
import type { ITopic } from "aws-cdk-lib/aws-sns";
import { Queue } from "aws-cdk-lib/aws-sqs";
import { CfnDocument } from "aws-cdk-lib/aws-ssm";
import { Construct } from "constructs";
import { type DrainedGroup, groupDocument, servicesOf } from "./entries";
import { type CommonProps, type Network, Program } from "./program";
import { type Entries, groupArn, HERE, listsFor, resourcesOf, store, storeEntries } from "./scaled";
import { addAlarms, type Lists, sharedText } from "./shared";

export interface HeadroomProps extends CommonProps, Entries {
  /** The groups to drain. The construct adds the hook to each. */
  readonly groups?: Record<string, DrainedGroup>;
  /** The most tasks of each pool, by its name. */
  readonly pools?: Record<string, number>;
  /**
   * Lets the scaler use whatever has the tag `headroom:managed` with this value, in place of a list of ARNs.
   * The services, groups and queues that this app creates are tagged for you.
   */
  readonly managedTag?: string;
  /** The time between the scaler's ticks, from 10 to 60 seconds; by default 15. */
  readonly tick?: Duration;
  /** For brokers in a VPC. */
  readonly network?: Network;
  /** Parameters and secrets that the scaler may read, beyond those that `brokers` names. */
  readonly secretArns?: readonly string[];
  /** Creates the scaler even without services, so that teams can add theirs with `HeadroomTeam`. */
  readonly forTeams?: boolean;
  /** By owner, the topic that the alarms on that owner's services go to. */
  readonly ownerTopics?: Record<string, ITopic>;
  readonly dashboard?: boolean;
}

type Settled = HeadroomProps & { readonly name: string; readonly namespace: string };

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
    if (services.length > 0 || props.managedTag || props.forTeams) this.scaler = this.addScaler(props, lists);
    if (groups.length > 0) this.drainer = this.addDrainer(props, lists);
    if (props.dashboard) {
      new CfnDashboard(this, "Dashboard", {
        dashboardName: `${props.name}-${Aws.REGION}`,
        dashboardBody: sharedText("dashboard.json", { Namespace: props.namespace, Region: Aws.REGION }),
      });
    }
  }

  private addScaler(props: Settled, common: Lists): IFunction {
    const [tag, tick] = [props.managedTag, props.tick?.toSeconds() ?? 15];
    if (tick < 10 || tick > 60) throw new Error("tick must be from 10 to 60 seconds");
    storeEntries(this, this.configPath, props);
    const pools = Object.entries(props.pools ?? {}).map(([pool, max_tasks]) => ({ pool, max_tasks }));
    if (pools.length > 0) store(this, this.configPath, "pools", { pools });
    if (tag) resourcesOf(props).forEach((owned) => Tags.of(owned).add("headroom:managed", tag));
    for (const [owner, topic] of Object.entries(props.ownerTopics ?? {})) {
      addAlarms(new Construct(this, `owners/${owner}`), "owner", topic, props.namespace, owner);
    }

    // The minute's tick sends a delayed message for each of the others. One that is not used in time expires.
    const kept = { retentionPeriod: Duration.minutes(2), visibilityTimeout: Duration.minutes(2) };
    const ticks = tick < 60 ? new Queue(this, "Ticks", { queueName: `${props.name}-ticks`, ...kept }) : undefined;
    const byTag = {
      ClusterArns: [`arn:${Aws.PARTITION}:ecs:${HERE}:cluster/*`],
      ServiceArns: [],
      QueueArns: [],
      ScaledGroupArns: [],
      AllIfGroupsAreScaled: ["*"],
    };
    const lists = {
      ...listsFor(props, props.secretArns),
      ...common,
      ...(tag && byTag),
      Namespace: [props.namespace],
      ManagedTag: tag ? [tag] : [],
      TickQueueArn: ticks ? [ticks.queueArn] : [],
      AllIfInVpc: props.network ? ["*"] : [],
    };
    const environment = {
      HEADROOM_TICK: `${tick}s`,
      HEADROOM_TICK_QUEUE: ticks?.queueUrl ?? "",
      HEADROOM_ALARMS: String(props.alarmTopic !== undefined),
    };
    const own = { environment, lists, placement: props.network, reservedConcurrency: Math.min(props.reservedConcurrency ?? 0, 1) };
    const scaler = new Program(this, "Scaler", { ...props, program: "scaler", ...own }).function;
    if (ticks) scaler.addEventSourceMapping("Ticks", { eventSourceArn: ticks.queueArn });
    return scaler;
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
      hook.node.addDependency(drainer, store(this, this.configPath, `groups/${key}`, groupDocument(entry, lifecycleHookName)));
    }
    return drainer.function;
  }
}
