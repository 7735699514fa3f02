// headroom for two workers: one on Fargate, and one on EC2 instances.
//
//   npx cdk synth -c release=FOLDER -c agentImage=IMAGE -c workerImage=IMAGE
//
// Both images are ECR repositories of yours, as NAME:TAG.

import { App, Duration, Stack } from "aws-cdk-lib";
import { AutoScalingGroup } from "aws-cdk-lib/aws-autoscaling";
import * as ec2 from "aws-cdk-lib/aws-ec2";
import { Repository } from "aws-cdk-lib/aws-ecr";
import * as ecs from "aws-cdk-lib/aws-ecs";
import { ManagedPolicy, Role, ServicePrincipal } from "aws-cdk-lib/aws-iam";
import { Topic } from "aws-cdk-lib/aws-sns";
import { Queue } from "aws-cdk-lib/aws-sqs";
import { addAgent, Headroom } from "../lib";

const stack = new Stack(new App(), "workers");
const vpc = new ec2.Vpc(stack, "Vpc", { maxAzs: 2, natGateways: 1 });

function setting(key: string): string {
  return stack.node.getContext(key) as string;
}

function image(key: string): ecs.ContainerImage {
  const [name = "", tag] = setting(key).split(":");
  return ecs.ContainerImage.fromEcrRepository(Repository.fromRepositoryName(stack, key, name), tag);
}

function queue(name: string): Queue {
  return new Queue(stack, name, { queueName: name });
}

// A Fargate worker whose image stays as it is.
const [orders, refunds] = [queue("orders"), queue("refunds")];
const cluster = new ecs.Cluster(stack, "Cluster", { vpc, clusterName: "prod" });
const taskDefinition = new ecs.FargateTaskDefinition(stack, "OrdersTask");
addAgent(taskDefinition, {
  image: image("agentImage"),
  cluster,
  worker: { image: image("workerImage"), command: ["python", "worker.py"] },
});
orders.grantConsumeMessages(taskDefinition.taskRole);
refunds.grantConsumeMessages(taskDefinition.taskRole);
// It has no desiredCount, so later deployments leave the count to headroom.
const service = new ecs.FargateService(stack, "OrdersWorker", {
  cluster,
  taskDefinition,
  serviceName: "orders-worker",
  minHealthyPercent: 100,
  circuitBreaker: { rollback: true },
  // Rebalancing stops tasks whether or not they are busy.
  availabilityZoneRebalancing: ecs.AvailabilityZoneRebalancing.DISABLED,
});

// A worker that runs straight on instances, writes /run/render.pid, and finishes its job on TERM.
const renders = queue("renders");
const role = new Role(stack, "RenderRole", {
  assumedBy: new ServicePrincipal("ec2.amazonaws.com"),
  managedPolicies: [ManagedPolicy.fromAwsManagedPolicyName("AmazonSSMManagedInstanceCore")],
});
renders.grantConsumeMessages(role);
const group = new AutoScalingGroup(stack, "RenderHosts", {
  vpc,
  autoScalingGroupName: "render-hosts",
  minCapacity: 0,
  maxCapacity: 40,
  launchTemplate: new ec2.LaunchTemplate(stack, "RenderHost", {
    instanceType: new ec2.InstanceType("c6i.large"),
    // Put your own AMI here.
    machineImage: ec2.MachineImage.latestAmazonLinux2023(),
    securityGroup: new ec2.SecurityGroup(stack, "RenderSecurity", { vpc }),
    role,
  }),
});

new Headroom(stack, "Headroom", {
  release: setting("release"),
  services: {
    orders: {
      service,
      maxTasks: 100,
      queue: [
        { queue: orders, maxWait: Duration.seconds(30) },
        { queue: refunds, maxWait: Duration.hours(1) },
      ],
    },
    renders: { group, queue: renders, maxWait: Duration.minutes(10), maxTasks: 40 },
  },
  groups: {
    renders: { group, pidFile: "/run/render.pid", signal: "TERM" },
  },
  alarmTopic: new Topic(stack, "Alarms", { topicName: "headroom-alarms" }),
  dashboard: true,
});
