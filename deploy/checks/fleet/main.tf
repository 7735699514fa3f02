# What the example leaves out: a tag in place of lists, a pool, an overflow, ECS hosts, and a broker in a VPC.

terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}

variable "release" {}
variable "network" {}
variable "more_keys" {
  type    = any
  default = {}
}

resource "aws_autoscaling_group" "hosts" {
  name               = "hosts"
  min_size           = 0
  max_size           = 9
  availability_zones = ["us-east-1a"]

  launch_template {
    id = aws_launch_template.host.id
  }
}

resource "aws_launch_template" "host" {
  image_id      = "ami-12c6146b"
  instance_type = "c6i.large"
}

locals {
  ecs     = "arn:aws:ecs:us-east-1:123456789012"
  cluster = { arn = "${local.ecs}:cluster/prod" }
}

module "headroom" {
  source               = "../../terraform"
  release              = var.release
  managed_tag          = "prod"
  tick                 = "20s"
  reserved_concurrency = 4
  network              = var.network
  brokers              = { jobs = { kind = "sidekiq", url = "rediss://jobs.internal", secret = "/prod/jobs:3#password", ca = "arn:aws:secretsmanager:us-east-1:123456789012:secret:prod/ca" } }
  pools                = { db = 200 }
  groups               = { hosts = { group = aws_autoscaling_group.hosts, ecs_cluster = local.cluster, deadline = 7200 } }

  services = {
    mail = {
      cluster   = local.cluster
      service   = { arn = "${local.ecs}:service/prod/mail" }
      broker    = "jobs"
      queue     = [{ name = "critical", max_wait = 10 }, "default"]
      max_tasks = 9
    }
    resize = merge({
      cluster     = local.cluster
      service     = { arn = "${local.ecs}:service/prod/spot" }
      queue       = { arn = "arn:aws:sqs:us-east-1:123456789012:pictures" }
      max_tasks   = 100
      pool        = "db"
      schedules   = [{ cron = "0 22 L * *", duration = 3600, min_tasks = 30 }]
      overflow_to = { cluster = local.cluster, service = { arn = "${local.ecs}:service/prod/on-demand" }, max_tasks = 60 }
    }, var.more_keys)
  }
}
