locals {
  drains         = length(var.groups) > 0 ? 1 : 0
  drained_groups = distinct([for group in local.groups : group.group])
}

resource "aws_ssm_document" "probe" {
  count         = local.drains
  name          = "${var.name}-probe"
  document_type = "Command"
  content = replace(
    file("${path.module}/../shared/probe-document.json"),
    jsonencode("$Script"),
    jsonencode(file("${path.module}/../shared/probe.sh")),
  )
}

module "drainer" {
  source  = "./function"
  count   = local.drains
  program = "drainer"
  stack   = local.stack

  reserved_concurrency = var.reserved_concurrency

  environment = { HEADROOM_PROBE_DOCUMENT = aws_ssm_document.probe[0].name }
  triggers = {
    sweep = { schedule = "rate(1 minute)" }
    terminating = {
      pattern = jsonencode({ source = ["aws.autoscaling"], detail-type = ["EC2 Instance-terminate Lifecycle Action"] })
    }
  }

  policy_values = merge(local.policy_values, {
    GroupNames       = local.drained_groups
    GroupArns        = formatlist(local.group_arn, local.drained_groups)
    ProbeDocumentArn = ["arn:${local.partition}:ssm:${local.here}:document/${aws_ssm_document.probe[0].name}"]
    InstanceArns     = ["arn:${local.partition}:ec2:${local.here}:instance/*"]
  })

  depends_on = [module.entries]
}

resource "aws_autoscaling_lifecycle_hook" "drain" {
  for_each               = toset(keys(var.groups))
  name                   = local.groups[each.key].hook
  autoscaling_group_name = local.groups[each.key].group
  lifecycle_transition   = "autoscaling:EC2_INSTANCE_TERMINATING"
  heartbeat_timeout      = 3600
  default_result         = "CONTINUE"

  # The drainer needs no target, and does not mind one. moto, which the checks run against, makes one up.
  lifecycle {
    ignore_changes = [notification_target_arn, role_arn]
  }

  # A hook that nobody answers holds each instance for its hour.
  depends_on = [module.drainer]
}

output "probe_document" {
  description = "For headroom check --probe-document."
  value       = one(aws_ssm_document.probe[*].name)
}
