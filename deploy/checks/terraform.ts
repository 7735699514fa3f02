// Runs OpenTofu on a copy of deploy/, and reads what it created.

import { cpSync } from "node:fs";
import { join } from "node:path";
import { deployment, evaluate } from "./cloudformation";
import { type Deployment, inOrder, type Json, type Program, statements, variables } from "./deployment";
import { DEPLOY, run, SCRATCH, scratchFile } from "./tools";

export class Terraform {
  private readonly folder: string;

  /** `root` is a root module's folder within deploy/. Each `copy` of it has a state of its own. */
  constructor(root: string, values: object, copy = root) {
    for (const part of ["terraform", "shared"]) cpSync(join(DEPLOY, part), join(SCRATCH, part), { recursive: true });
    cpSync(join(DEPLOY, root), join(SCRATCH, copy), { recursive: true });
    const providers = JSON.stringify(process.env.TOFU_PROVIDERS);
    scratchFile(".tofurc", `provider_installation {\n filesystem_mirror {\n path = ${providers}\n }\n}\n`);
    // The providers at hand are filed under Terraform's registry, and OpenTofu would look under its own.
    run("sh", ["-c", `find . -name '*.tf' -exec sed -i 's|"hashicorp/aws"|"registry.terraform.io/hashicorp/aws"|' {} +`]);
    scratchFile(join(copy, "terraform.tfvars.json"), JSON.stringify(values));
    this.folder = join(SCRATCH, copy);
    this.run("init");
  }

  run(...args: string[]): string {
    return run("tofu", [...args, "-no-color"], this.folder);
  }

  deployment(): Deployment {
    const within = (module: Json): Json[] => [...(module.resources ?? []), ...(module.child_modules ?? []).flatMap(within)];
    const resources = within(JSON.parse(this.run("show", "-json")).values.root_module);
    const all = (type: string): Json[] => resources.filter((one) => one.mode === "managed" && one.type === type).map((one) => one.values);
    const inStacks = all("aws_cloudformation_stack").flatMap((own) => evaluate(JSON.parse(own.template_body), {}));
    return {
      functions: Object.fromEntries(all("aws_lambda_function").map((own) => [own.function_name, program(all, own)])),
      alarms: {
        ...Object.fromEntries(all("aws_cloudwatch_metric_alarm").map((own) => [own.alarm_description, alarm(own)])),
        ...deployment(inStacks).alarms,
      },
      probe: all("aws_ssm_document").map((own) => [own.name, JSON.parse(own.content)]),
      dashboard: all("aws_cloudwatch_dashboard").map((own) => JSON.parse(own.dashboard_body)),
    };
  }
}

function program(all: (type: string) => Json[], own: Json): Program {
  const retries = (policy: Json): unknown[] => [policy?.maximum_retry_attempts, policy?.maximum_event_age_in_seconds];
  const trigger = (target: Json): unknown[] => {
    const rule = all("aws_cloudwatch_event_rule").find(({ name }) => name === target.rule);
    return [rule.schedule_expression || JSON.parse(rule.event_pattern), ...retries(target.retry_policy[0])];
  };
  const invoke = all("aws_lambda_function_event_invoke_config").find((one) => one.function_name === own.function_name);
  return {
    settings: [
      ...[own.runtime, own.handler, own.architectures, own.memory_size, own.timeout],
      ...retries(invoke),
      all("aws_cloudwatch_log_group").find(({ name }) => name.endsWith(own.function_name)).retention_in_days,
      own.reserved_concurrent_executions,
      [own.vpc_config[0]?.subnet_ids ?? [], own.vpc_config[0]?.security_group_ids ?? []],
    ],
    queues: all("aws_lambda_event_source_mapping")
      .filter((mapping) => mapping.function_arn === own.arn)
      .map((mapping) => mapping.event_source_arn),
    variables: variables(own.environment[0].variables),
    role: statements(JSON.parse(all("aws_iam_role_policy").find(({ role }) => own.role.endsWith(role)).policy)),
    triggers: inOrder(all("aws_cloudwatch_event_target").filter(({ arn }) => arn === own.arn).map(trigger)),
  };
}

function alarm(own: Json): unknown[] {
  const query = own.metric_query[0];
  return [
    query ? [query.expression, query.period] : [own.namespace, own.metric_name, own.dimensions, own.statistic, own.period],
    [own.evaluation_periods, own.datapoints_to_alarm, own.comparison_operator, own.threshold, own.treat_missing_data],
    [own.alarm_actions, own.ok_actions],
    undefined, // It has no warm-up.
  ];
}
