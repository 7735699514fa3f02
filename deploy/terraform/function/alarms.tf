locals {
  alarms = jsondecode(templatefile("${path.module}/../../shared/alarms.json", { Namespace = var.stack.namespace }))
}

resource "aws_cloudwatch_metric_alarm" "this" {
  for_each = { for name, alarm in local.alarms[var.program] : name => alarm if var.stack.alarm_topic != null }

  alarm_name          = "${var.stack.name}-${each.key}"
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

  alarm_actions             = [var.stack.alarm_topic.arn]
  ok_actions                = [var.stack.alarm_topic.arn]
  insufficient_data_actions = each.value.TreatMissingData == "missing" ? [var.stack.alarm_topic.arn] : []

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
