# The configuration: each entry with ARNs and names in place of resources, in an SSM parameter of its own.

locals {
  config_path = "/${var.name}"
  schema      = jsondecode(file("${path.module}/../shared/config.schema.json"))

  services = {
    for key, entry in var.services : key => merge(
      entry,
      { for name, resource in entry : name => resource.arn if contains(["cluster", "service"], name) },
      { for name, group in entry : name => group.name if name == "group" },
      { for name, second in entry : name => merge(
        second,
        { for part, resource in second : part => resource.arn if contains(["cluster", "service"], part) },
      ) if name == "overflow_to" },
      { queue = [for queue in flatten([entry.queue]) : try(queue.arn, merge(queue, { name = queue.name.arn }))] },
    )
  }

  groups = {
    for key, entry in var.groups : key => merge(
      { hook = "${var.name}-drain" },
      entry,
      { group = entry.group.name },
      { for name, cluster in entry : name => cluster.arn if name == "ecs_cluster" },
    )
  }

  unknown_service_keys = {
    for key, entry in var.services : key => setsubtract(keys(entry), keys(local.schema.definitions.service.properties))
  }
  unknown_group_keys = {
    for key, entry in var.groups : key => setsubtract(keys(entry), keys(local.schema.properties.groups.items.properties))
  }
}

resource "aws_ssm_parameter" "service" {
  for_each       = toset(keys(var.services))
  name           = "${local.config_path}/services/${each.key}"
  type           = "String"
  insecure_value = jsonencode({ services = [local.services[each.key]] })

  lifecycle {
    precondition {
      condition     = length(local.unknown_service_keys[each.key]) == 0
      error_message = "services.${each.key} has unknown keys: ${join(", ", local.unknown_service_keys[each.key])}."
    }
  }

  depends_on = [aws_ssm_parameter.pools]
}

resource "aws_ssm_parameter" "group" {
  for_each       = toset(keys(var.groups))
  name           = "${local.config_path}/groups/${each.key}"
  type           = "String"
  insecure_value = jsonencode({ groups = [local.groups[each.key]] })

  lifecycle {
    precondition {
      condition     = length(local.unknown_group_keys[each.key]) == 0
      error_message = "groups.${each.key} has unknown keys: ${join(", ", local.unknown_group_keys[each.key])}."
    }
  }
}

resource "aws_ssm_parameter" "pools" {
  count          = length(var.pools) > 0 ? 1 : 0
  name           = "${local.config_path}/pools"
  type           = "String"
  insecure_value = jsonencode({ pools = [for name, limit in var.pools : { pool = name, max_tasks = limit }] })
}
