import * as ecs from "aws-cdk-lib/aws-ecs";
import { Policy } from "aws-cdk-lib/aws-iam";
import { sharedPolicy } from "./shared";

export interface AgentProps {
  /** The release's image of headroom-agent, in a registry of yours. */
  readonly image: ecs.ContainerImage;
  readonly cluster: ecs.ICluster;
  /** The worker's container. Its `command` is the whole command line, since the agent replaces the entry point. */
  readonly worker: Omit<ecs.ContainerDefinitionOptions, "entryPoint"> & { readonly command: string[] };
  /** Flags for `headroom-agent run`, such as `["--deadline", "6h"]`. */
  readonly flags?: readonly string[];
}

/** Adds a worker that runs under the agent, the init container that hands it over, and its permissions. */
export function addAgent(task: ecs.TaskDefinition, props: AgentProps): ecs.ContainerDefinition {
  const mount = { sourceVolume: "headroom", containerPath: "/headroom" };
  task.addVolume({ name: mount.sourceVolume });
  const entryPoint = ["/headroom/headroom-agent", "run", ...(props.flags ?? []), "--"];
  const worker = task.addContainer("worker", { ...props.worker, entryPoint });
  worker.addMountPoints({ ...mount, readOnly: true });

  const init = task.addContainer("headroom-agent", {
    image: props.image,
    essential: false,
    command: ["install", mount.containerPath],
    memoryReservationMiB: 16,
  });
  init.addMountPoints({ ...mount, readOnly: false });
  worker.addContainerDependencies({ container: init, condition: ecs.ContainerDependencyCondition.SUCCESS });

  const document = sharedPolicy("agent-run", { ClusterArns: [props.cluster.clusterArn] });
  // Under the role, because a service waits for all that its task role holds.
  new Policy(task.taskRole, "HeadroomAgent", { document, roles: [task.taskRole] });
  return worker;
}
