module "alarms" {
  source    = "../alarms"
  group     = var.program
  prefix    = var.stack.name
  namespace = var.stack.namespace
  topic     = var.stack.alarm_topic
}

moved {
  from = aws_cloudwatch_metric_alarm.this
  to   = module.alarms.aws_cloudwatch_metric_alarm.this
}
