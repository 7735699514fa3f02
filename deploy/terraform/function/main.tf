# One function, with its role, its log and the rules that start it.

terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}

locals {
  name = "${var.stack.name}-${var.program}"
  zips = fileset(var.stack.release, "headroom-${var.program}-*-${var.stack.architecture}.zip")
  zip  = "${var.stack.release}/${join(" and ", local.zips)}"
}

resource "aws_cloudwatch_log_group" "this" {
  name              = "/aws/lambda/${local.name}"
  retention_in_days = var.stack.log_retention_days

  lifecycle {
    precondition {
      condition     = length(local.zips) == 1
      error_message = "${var.stack.release} must hold one headroom-${var.program}-*-${var.stack.architecture}.zip; deploy/release builds it."
    }
  }
}

module "policy" {
  source = "../policy"
  name   = var.program
  values = merge(var.policy_values, { LogGroupArn = ["${aws_cloudwatch_log_group.this.arn}:*"] })
}

resource "aws_iam_role" "this" {
  name_prefix = "${local.name}-"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "lambda.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy" "this" {
  name   = var.program
  role   = aws_iam_role.this.id
  policy = module.policy.json

  lifecycle {
    precondition {
      condition     = length(module.policy.json) <= 10240
      error_message = "So many ARNs do not fit into a role; tag the services, groups and queues, and set managed_tag."
    }
  }
}

resource "aws_lambda_function" "this" {
  function_name    = local.name
  filename         = local.zip
  source_code_hash = filebase64sha256(local.zip)
  runtime          = "provided.al2023"
  handler          = "bootstrap"
  architectures    = [var.stack.architecture]
  role             = aws_iam_role.this.arn
  memory_size      = 256
  # Under a minute, so that an invocation ends before the next begins.
  timeout                        = 59
  reserved_concurrent_executions = var.reserved_concurrency > 0 ? var.reserved_concurrency : -1

  dynamic "vpc_config" {
    for_each = var.network[*]
    content {
      subnet_ids         = vpc_config.value.subnet_ids
      security_group_ids = vpc_config.value.security_group_ids
    }
  }

  environment {
    variables = merge(var.environment, {
      HEADROOM_CONFIG_PATH = var.stack.config_path
      HEADROOM_NAMESPACE   = var.stack.namespace
    })
  }

  depends_on = [aws_iam_role_policy.this]
}

# The next minute's run is better than a repeat of a stale one.
resource "aws_lambda_function_event_invoke_config" "this" {
  function_name                = aws_lambda_function.this.function_name
  maximum_retry_attempts       = 0
  maximum_event_age_in_seconds = 60
}

resource "aws_cloudwatch_event_rule" "this" {
  for_each            = var.triggers
  name                = "${local.name}-${each.key}"
  schedule_expression = each.value.schedule
  event_pattern       = each.value.pattern
}

resource "aws_lambda_permission" "this" {
  for_each      = var.triggers
  function_name = aws_lambda_function.this.function_name
  action        = "lambda:InvokeFunction"
  principal     = "events.amazonaws.com"
  source_arn    = aws_cloudwatch_event_rule.this[each.key].arn
}

resource "aws_cloudwatch_event_target" "this" {
  for_each = var.triggers
  rule     = aws_cloudwatch_event_rule.this[each.key].name
  arn      = aws_lambda_function.this.arn

  dynamic "retry_policy" {
    for_each = each.value.schedule == null ? [] : [1]
    content {
      maximum_retry_attempts       = 0
      maximum_event_age_in_seconds = 60
    }
  }
}

output "log_group" {
  value = aws_cloudwatch_log_group.this.name
}

output "function_name" {
  value = aws_lambda_function.this.function_name
}
