# A team with one worker, in a state of its own.

terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}

variable "owner" {}

locals {
  ecs = "arn:aws:ecs:us-east-1:123456789012"
}

resource "aws_sns_topic" "alarms" {
  name = var.owner
}

module "headroom" {
  source      = "../../terraform/team"
  owner       = var.owner
  alarm_topic = aws_sns_topic.alarms

  services = {
    worker = {
      cluster   = { arn = "${local.ecs}:cluster/prod" }
      service   = { arn = "${local.ecs}:service/prod/${var.owner}" }
      queue     = { arn = "arn:aws:sqs:us-east-1:123456789012:${var.owner}" }
      max_tasks = 9
    }
  }
}
