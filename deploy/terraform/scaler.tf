locals {
  by_tag        = var.managed_tag != null
  scaled_groups = flatten([for entry in local.services : try(entry.group, [])])
  service_arns  = flatten([for target in local.targets : try(target.service, [])])
  queue_arns    = flatten([for entry in local.services : [for queue in entry.queue : try(queue.name, queue)]])
}

module "scaler" {
  source  = "./function"
  count   = length(var.services) > 0 || local.by_tag ? 1 : 0
  program = "scaler"
  stack   = local.stack

  environment = { HEADROOM_TICK = var.tick, HEADROOM_ALARMS = var.alarm_topic != null }
  triggers    = { tick = { schedule = "rate(1 minute)" } }

  policy_values = merge(local.policy_values, {
    Namespace            = [var.namespace]
    ManagedTag           = local.by_tag ? [var.managed_tag] : []
    ClusterArns          = local.by_tag ? ["arn:${local.partition}:ecs:${local.here}:cluster/*"] : local.policy_values.ClusterArns
    ServiceArns          = local.by_tag ? [] : local.service_arns
    QueueArns            = local.by_tag ? [] : local.queue_arns
    ScaledGroupArns      = local.by_tag ? [] : formatlist(local.group_arn, local.scaled_groups)
    AllIfGroupsAreScaled = local.by_tag || length(local.scaled_groups) > 0 ? ["*"] : []
  })

  depends_on = [aws_ssm_parameter.service]
}

output "scaler_log_group" {
  description = "For headroom explain --log-group."
  value       = one(module.scaler[*].log_group)
}
