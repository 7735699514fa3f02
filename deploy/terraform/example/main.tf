# headroom for two workers: one on Fargate (orders.tf), and one on EC2 instances (renders.tf).

terraform {
  required_providers {
    aws = { source = "hashicorp/aws", version = ">= 6.0" }
  }
}

# A pin, a cap and a pause are tags, which an apply would otherwise remove.
provider "aws" {
  ignore_tags {
    key_prefixes = ["headroom:pin", "headroom:cap", "headroom:paused"]
  }
}

module "headroom" {
  source  = "./.."
  release = var.release

  services = {
    orders = {
      cluster   = aws_ecs_cluster.prod
      service   = aws_ecs_service.orders
      max_tasks = 100
      queue = [
        { name = aws_sqs_queue.orders, max_wait = "30s" },
        { name = aws_sqs_queue.refunds, max_wait = "1h" },
      ]
    }
    renders = {
      group     = aws_autoscaling_group.renders
      queue     = aws_sqs_queue.renders
      max_wait  = "10m"
      max_tasks = 40
    }
  }

  groups = {
    renders = { group = aws_autoscaling_group.renders, pid_file = "/run/render.pid", signal = "TERM" }
  }

  alarm_topic = aws_sns_topic.alarms
  dashboard   = true
}

resource "aws_sns_topic" "alarms" {
  name = "headroom-alarms"
}
