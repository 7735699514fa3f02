# One group of the alarms in ../../shared/alarms.json.

terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}

variable "group" {
  description = "scaler, drainer or owner."
  type        = string
}

variable "prefix" {
  description = "The start of each alarm's name."
  type        = string
}

variable "namespace" {
  description = "That of the metrics."
  type        = string
}

variable "owner" {
  description = "Whose services the group owner watches."
  type        = string
  default     = "none"

  validation {
    condition     = can(regex("^[A-Za-z0-9_-]{1,64}$", var.owner))
    error_message = "Use up to 64 letters, digits, hyphens and underscores."
  }
}

variable "topic" {
  description = "Without it there are no alarms."
  type        = object({ arn = string })
}

locals {
  alarms = jsondecode(templatefile("${path.module}/../../shared/alarms.json", { Namespace = var.namespace, Owner = var.owner }))
  wanted = { for name, alarm in local.alarms[var.group] : name => alarm if var.topic != null }

  with_warm_up = { for name, alarm in local.wanted : name => alarm if can(alarm.WarmUpConfiguration) }
}

# Without a warm-up, an alarm on missing data fires before a new function has run. Most 6.x releases of the AWS provider
# cannot set one, so CloudFormation creates these alarms.
resource "aws_cloudformation_stack" "with_warm_up" {
  for_each = local.with_warm_up

  # CloudFormation names the alarm after its stack.
  name = "${var.prefix}-${each.key}"
  template_body = jsonencode({
    Resources = {
      Alarm = {
        Type       = "AWS::CloudWatch::Alarm"
        Properties = merge(each.value, { AlarmActions = [var.topic.arn], OKActions = [var.topic.arn] })
      }
    }
  })
}

resource "aws_cloudwatch_metric_alarm" "this" {
  for_each = { for name, alarm in local.wanted : name => alarm if !can(alarm.WarmUpConfiguration) }

  alarm_name          = "${var.prefix}-${each.key}"
  alarm_description   = each.value.AlarmDescription
  namespace           = try(each.value.Namespace, null)
  metric_name         = try(each.value.MetricName, null)
  dimensions          = try({ for dimension in each.value.Dimensions : dimension.Name => dimension.Value }, null)
  statistic           = try(each.value.Statistic, null)
  period              = try(each.value.Period, null)
  evaluation_periods  = each.value.EvaluationPeriods
  datapoints_to_alarm = try(each.value.DatapointsToAlarm, null)
  comparison_operator = each.value.ComparisonOperator
  threshold           = each.value.Threshold
  treat_missing_data  = each.value.TreatMissingData

  alarm_actions = [var.topic.arn]
  ok_actions    = [var.topic.arn]

  dynamic "metric_query" {
    for_each = try(each.value.Metrics, [])
    content {
      id          = metric_query.value.Id
      expression  = metric_query.value.Expression
      period      = metric_query.value.Period
      return_data = metric_query.value.ReturnData
    }
  }
}
