import { readdirSync } from "node:fs";
import { join } from "node:path";
import {  Duration, RemovalPolicy } from "aws-cdk-lib";
import * as events from "aws-cdk-lib/aws-events";
import { LambdaFunction } from "aws-cdk-lib/aws-events-targets";
import * as iam from "aws-cdk-lib/aws-iam";
import * as lambda from "aws-cdk-lib/aws-lambda";
import * as logs from "aws-cdk-lib/aws-logs";
import type { ITopic } from "aws-cdk-lib/aws-sns";
import { Construct } from "constructs";
import { addAlarms, type Lists, sharedPolicy } from "./shared";

/** The settings that both functions share. */
export interface CommonProps {
  /** The folder that holds the functions' zips, as deploy/release builds it. */
  readonly release: string;
  /** The start of the resources' names, and the SSM path of the configuration; by default `headroom`. */
  readonly name?: string;
  /** The CloudWatch namespace of the state and metrics; by default `Headroom`. Each deployment in a region needs its own. */
  readonly namespace?: string;
  /** By default x86_64. The release must hold zips for it. */
  readonly architecture?: lambda.Architecture;
  /** For the drainer; by default none. With any, the scaler gets 1, so that its ticks cannot overlap. */
  readonly reservedConcurrency?: number;
  /** By default a month. */
  readonly logRetention?: logs.RetentionDays;
  /** Without it there are no alarms. */
  readonly alarmTopic?: ITopic;
}

/** Where the scaler runs. The subnets need a route to AWS's APIs. */
export type Network = Required<Pick<lambda.FunctionOptions, "vpc">> & Pick<lambda.FunctionOptions, "vpcSubnets" | "securityGroups">;

interface ProgramProps extends CommonProps {
  readonly name: string;
  readonly namespace: string;
  readonly program: "scaler" | "drainer";
  readonly environment: Record<string, string>;
  readonly lists: Lists;
  readonly placement?: Network;
}

// The next minute's run is better than a repeat of a stale one.
const NO_RETRY = { retryAttempts: 0, maxEventAge: Duration.minutes(1) };

/** One function, with its role, its log, its schedule and its alarms. */
export class Program extends Construct {
  readonly function: lambda.Function;

  constructor(scope: Construct, id: string, props: ProgramProps) {
    super(scope, id);
    const { name, program, namespace, architecture = lambda.Architecture.X86_64 } = props;
    const logGroup = new logs.LogGroup(this, "Logs", {
      logGroupName: `/aws/lambda/${name}-${program}`,
      retention: props.logRetention ?? logs.RetentionDays.ONE_MONTH,
      removalPolicy: RemovalPolicy.DESTROY,
    });
    const role = new iam.Role(this, "Role", {
      assumedBy: new iam.ServicePrincipal("lambda.amazonaws.com"),
      inlinePolicies: { [program]: sharedPolicy(program, { ...props.lists, LogGroupArn: [logGroup.logGroupArn] }) },
    });
    this.function = new lambda.Function(this, "Function", {
      functionName: `${name}-${program}`,
      code: lambda.Code.fromAsset(zipOf(props.release, program, architecture.name)),
      runtime: lambda.Runtime.PROVIDED_AL2023,
      handler: "bootstrap",
      architecture,
      role,
      logGroup,
      memorySize: 256,
      // Under a minute, so that an invocation ends before the next begins.
      timeout: Duration.seconds(59),
      reservedConcurrentExecutions: props.reservedConcurrency || undefined,
      environment: { ...props.environment, HEADROOM_CONFIG_PATH: `/${name}`, HEADROOM_NAMESPACE: namespace },
      ...props.placement,
      ...NO_RETRY,
    });
    new events.Rule(this, "EveryMinute", {
      schedule: events.Schedule.rate(Duration.minutes(1)),
      targets: [new LambdaFunction(this.function, NO_RETRY)],
    });
    if (props.alarmTopic) addAlarms(this, program, props.alarmTopic, namespace);
  }
}

function zipOf(release: string, program: string, architecture: string): string {
  const [start, end] = [`headroom-${program}-`, `-${architecture}.zip`];
  const [zip, ...others] = readdirSync(release).filter((file) => file.startsWith(start) && file.endsWith(end));
  if (!zip || others.length > 0) throw new Error(`${release} must hold one ${start}*${end}; deploy/release builds it`);
  return join(release, zip);
}
