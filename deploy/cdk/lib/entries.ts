// The configuration's entries with constructs in place of names. The manual's configuration page explains each key.

import { Duration, Token } from "aws-cdk-lib";
import type { IAutoScalingGroup } from "aws-cdk-lib/aws-autoscaling";
import type { IBaseService, ICluster } from "aws-cdk-lib/aws-ecs";
import type { IQueue } from "aws-cdk-lib/aws-sqs";

export interface Schedule {
  readonly cron?: string;
  readonly from?: string;
  readonly duration: Duration;
  readonly timeZone?: string;
  readonly minTasks?: number;
  readonly maxTasks?: number;
}

/** A queue in SQS, or the name of one in a broker. */
export type QueueOrName = IQueue | string;

export interface PromisedQueue {
  readonly queue: QueueOrName;
  readonly maxWait?: Duration;
  readonly percentile?: number;
}

export interface Overflow {
  readonly service: IBaseService;
  readonly minTasks?: number;
  readonly maxTasks: number;
  readonly taskPrice?: number;
}

export interface ScaledService {
  /** Give this or `group`. The cluster is the service's own. */
  readonly service?: IBaseService;
  readonly group?: IAutoScalingGroup;
  readonly queue: QueueOrName | readonly (QueueOrName | PromisedQueue)[];
  readonly broker?: string;
  readonly deadLetterQueue?: IQueue;
  readonly owner?: string;
  readonly maxTasks: number;
  readonly minTasks?: number;
  readonly concurrency?: number;
  readonly policy?: "wait" | "backlog" | "threshold";
  readonly maxWait?: Duration;
  /** A time of day, such as `"06:00"`, in `timeZone` or else in UTC. */
  readonly startBy?: string;
  readonly timeZone?: string;
  readonly percentile?: number;
  readonly serviceTime?: Duration;
  readonly startupTime?: Duration;
  readonly forecast?: boolean;
  readonly backlogPerTask?: number;
  readonly scaleOutAbove?: number;
  readonly scaleInBelow?: number;
  readonly step?: number;
  readonly scaleOutCooldown?: Duration;
  readonly scaleInCooldown?: Duration;
  readonly scaleInGuard?: "auto" | "agent" | "protected" | "in_flight" | "idle" | "none";
  readonly maxInterrupted?: `${number}%` | 0;
  readonly maxScaleIn?: `${number}%` | number;
  readonly container?: string;
  readonly shutdownTimeout?: Duration;
  readonly schedules?: readonly Schedule[];
  readonly pool?: string;
  readonly overflowTo?: Overflow;
  /** The dollars that one task or instance costs for an hour. */
  readonly taskPrice?: number;
  readonly metrics?: "full" | "essential";
  readonly paused?: boolean;
  readonly dryRun?: boolean;
}

export interface Broker {
  readonly kind: "sidekiq" | "bullmq" | "celery" | "rabbitmq" | "postgres" | "cloudwatch";
  readonly url?: string;
  /** The name of an SSM parameter or the ARN of a secret, and perhaps `#key`. The scaler is allowed to read it. */
  readonly secret?: string;
  readonly ca?: string;
  readonly prefix?: string;
  readonly query?: string;
  readonly namespace?: string;
  readonly waiting?: string;
  readonly busy?: string;
  readonly oldestAge?: string;
  readonly sent?: string;
  readonly done?: string;
  readonly dimensions?: Record<string, string>;
}

export interface DrainedGroup {
  readonly group: IAutoScalingGroup;
  /** The name of the hook that is added to the group; by default `NAME-drain`. */
  readonly hook?: string;
  readonly ecsCluster?: ICluster;
  readonly ignoreTasks?: readonly string[];
  readonly pidFile?: string | readonly string[];
  readonly process?: string | readonly string[];
  readonly signal?: "TERM" | "INT" | "HUP" | "QUIT" | "USR1" | "USR2" | "TSTP" | "WINCH" | "ALRM";
  readonly signalPidFile?: string | readonly string[];
  readonly systemdUnit?: string | readonly string[];
  readonly jobFile?: string | readonly string[];
  readonly jobProcess?: string | readonly string[];
  readonly grace?: Duration;
  readonly deadline?: Duration;
  readonly unknownDeadline?: Duration;
  readonly onDeadline?: "continue" | "abandon";
  readonly dryRun?: boolean;
}

function isPromised(item: QueueOrName | PromisedQueue): item is PromisedQueue {
  return typeof item !== "string" && "queue" in item;
}

/** Those in SQS. */
export function queuesOf({ queue }: ScaledService): IQueue[] {
  const queues = [queue].flat().map((item) => (isPromised(item) ? item.queue : item));
  return queues.filter((item) => typeof item !== "string");
}

export function secretArnsOf({ secret, ca }: Broker): string[] {
  const names = [secret, ca].flatMap((reference) => reference?.split("#")[0] ?? []);
  return names.flatMap((name) => {
    // A parameter's version or label is no part of its ARN.
    if (name.startsWith("/")) return `arn:*:ssm:*:*:parameter${name.split(":")[0]}`;
    if (!name.includes(":secretsmanager:")) return name;
    // A call may leave out the six random characters that end a secret's ARN, but a policy may not.
    const mayBeWhole = /-[^-]{6}$/.test(name) || Token.isUnresolved(name);
    return mayBeWhole ? [name, `${name}-??????`] : `${name}-??????`;
  });
}

export function servicesOf({ service, overflowTo }: ScaledService): IBaseService[] {
  return [service, overflowTo?.service].filter((target) => target !== undefined);
}

/** With the configuration's spelling of keys and durations. */
function spelt(value: unknown): unknown {
  if (value instanceof Duration) return value.toMilliseconds() / 1000;
  if (Array.isArray(value)) return value.map(spelt);
  if (typeof value !== "object" || value === null) return value;
  const inSnakeCase = (key: string): string => key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  return Object.fromEntries(Object.entries(value).map(([key, field]) => [inSnakeCase(key), spelt(field)]));
}

function withArns({ service, ...rest }: { service?: IBaseService }): object {
  return { ...rest, cluster: service?.cluster.clusterArn, service: service?.serviceArn };
}

export function serviceDocument(entry: ScaledService): unknown {
  const nameOf = (queue: QueueOrName): string => (typeof queue === "string" ? queue : queue.queueArn);
  const withName = ({ queue, ...promise }: PromisedQueue): object => ({ name: nameOf(queue), ...promise });
  const service = {
    ...withArns(entry),
    group: entry.group?.autoScalingGroupName,
    queue: [entry.queue].flat().map((item) => (isPromised(item) ? withName(item) : nameOf(item))),
    deadLetterQueue: entry.deadLetterQueue?.queueArn,
    overflowTo: entry.overflowTo && withArns(entry.overflowTo),
  };
  return spelt({ services: [service] });
}

export function groupDocument(entry: DrainedGroup, hook: string): unknown {
  const { group, ecsCluster } = entry;
  return spelt({ groups: [{ ...entry, hook, group: group.autoScalingGroupName, ecsCluster: ecsCluster?.clusterArn }] });
}

/** The names of dimensions are the user's own, and keep their spelling. */
export function brokerDocument(broker: string, { dimensions, ...rest }: Broker): unknown {
  return { brokers: [{ broker, ...(spelt(rest) as object), dimensions }] };
}
