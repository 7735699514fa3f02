locals {
  by_tag     = var.managed_tag != null
  scales     = length(var.services) > 0 || local.by_tag || var.for_teams ? 1 : 0
  ticks_fast = var.tick == "60s" ? 0 : local.scales
  needs      = module.entries.policy_values
  secrets    = concat(local.needs.SecretArns, var.secret_arns)
}

module "scaler" {
  source  = "./function"
  count   = local.scales
  program = "scaler"
  stack   = local.stack
  network = var.network
  # With one, ticks cannot overlap.
  reserved_concurrency = min(var.reserved_concurrency, 1)

  triggers = { tick = { schedule = "rate(1 minute)" } }
  environment = {
    HEADROOM_TICK       = var.tick
    HEADROOM_TICK_QUEUE = join("", aws_sqs_queue.ticks[*].url)
    HEADROOM_ALARMS     = var.alarm_topic != null
  }

  policy_values = merge(local.policy_values, {
    Namespace            = [var.namespace]
    ManagedTag           = local.by_tag ? [var.managed_tag] : []
    ClusterArns          = local.by_tag ? ["arn:${local.partition}:ecs:${local.here}:cluster/*"] : local.policy_values.ClusterArns
    ServiceArns          = local.by_tag ? [] : local.needs.ServiceArns
    QueueArns            = local.by_tag ? [] : local.needs.QueueArns
    ScaledGroupArns      = local.by_tag ? [] : local.needs.ScaledGroupArns
    AllIfGroupsAreScaled = local.by_tag ? ["*"] : local.needs.AllIfGroupsAreScaled
    TickQueueArn         = aws_sqs_queue.ticks[*].arn
    SecretArns           = local.secrets
    AllIfInVpc           = var.network == null ? [] : ["*"]
  })

  depends_on = [module.entries, aws_ssm_parameter.pools]
}

# The minute's tick sends a delayed message for each of the others. One that is not used in time expires.
resource "aws_sqs_queue" "ticks" {
  count                      = local.ticks_fast
  name                       = "${var.name}-ticks"
  message_retention_seconds  = 120
  visibility_timeout_seconds = 120
}

resource "aws_lambda_event_source_mapping" "ticks" {
  count            = local.ticks_fast
  event_source_arn = aws_sqs_queue.ticks[0].arn
  function_name    = module.scaler[0].function_name
}

module "owner_alarms" {
  source    = "./alarms"
  for_each  = toset(keys(var.owner_topics))
  group     = "owner"
  prefix    = "${var.name}-${each.key}"
  namespace = var.namespace
  owner     = each.key
  topic     = var.owner_topics[each.key]
}

output "scaler_log_group" {
  description = "For headroom explain --log-group."
  value       = one(module.scaler[*].log_group)
}
