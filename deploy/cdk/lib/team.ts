import { type IRole, Policy } from "aws-cdk-lib/aws-iam";
import type { ITopic } from "aws-cdk-lib/aws-sns";
import { Construct } from "constructs";
import { type Entries, listsFor, storeEntries } from "./scaled";
import { addAlarms, sharedPolicy } from "./shared";

export interface HeadroomTeamProps extends Entries {
  /** The team's name. Each of its services gets it as its owner. */
  readonly owner: string;
  /** The role of the platform's scaler, which is then allowed these services. Leave it out where tags do that. */
  readonly scalerRole?: IRole;
  /** Without it there are no alarms. */
  readonly alarmTopic?: ITopic;
  /** Those of the platform's deployment; by default `headroom` and `Headroom`. */
  readonly name?: string;
  readonly namespace?: string;
}

/** One team's services, beside a platform's `Headroom`: their entries, their permissions and their alarms. */
export class HeadroomTeam extends Construct {
  constructor(scope: Construct, id: string, props: HeadroomTeamProps) {
    super(scope, id);
    const { owner, name = "headroom", namespace = "Headroom" } = props;
    const services = Object.entries(props.services ?? {}).map(([key, entry]) => [key, { ...entry, owner }] as const);
    storeEntries(this, `/${name}/teams/${owner}`, { ...props, services: Object.fromEntries(services) });
    if (props.scalerRole) {
      const ofPlatform = { ManagedTag: [], Namespace: [], LogGroupArn: [], ConfigArns: [], TickQueueArn: [], AllIfInVpc: [] };
      const document = sharedPolicy("scaler", { ...ofPlatform, ...listsFor(props) });
      new Policy(this, "Scale", { policyName: `team-${owner}`, document, roles: [props.scalerRole] });
    }
    if (props.alarmTopic) addAlarms(this, "owner", props.alarmTopic, namespace, owner);
  }
}
