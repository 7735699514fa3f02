# What both functions share, and the dashboard.

terraform {
  required_version = ">= 1.5"
  required_providers {
    aws = { source = "hashicorp/aws", version = ">= 6.0" }
  }
}

data "aws_partition" "this" {}
data "aws_region" "this" {}
data "aws_caller_identity" "this" {}

locals {
  partition = data.aws_partition.this.partition
  region    = data.aws_region.this.region
  here      = "${local.region}:${data.aws_caller_identity.this.account_id}"
  group_arn = "arn:${local.partition}:autoscaling:*:*:autoScalingGroup:*:autoScalingGroupName/%s"

  stack = {
    name               = var.name
    release            = var.release
    architecture       = var.architecture
    namespace          = var.namespace
    config_path        = local.config_path
    log_retention_days = var.log_retention_days
    alarm_topic        = var.alarm_topic
  }

  policy_values = {
    Region     = [local.region]
    ConfigArns = formatlist("arn:${local.partition}:ssm:${local.here}:parameter${local.config_path}%s", ["", "/*"])
    ClusterArns = distinct(flatten([
      module.entries.policy_values.ClusterArns,
      [for group in local.groups : try(group.ecs_cluster, [])],
    ]))
  }
}

resource "aws_cloudwatch_dashboard" "this" {
  count          = var.dashboard ? 1 : 0
  dashboard_name = "${var.name}-${local.region}"
  dashboard_body = templatefile("${path.module}/../shared/dashboard.json", { Namespace = var.namespace, Region = local.region })
}

output "config_path" {
  description = "For the command line's --config-path."
  value       = local.config_path
}
