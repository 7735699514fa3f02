# headroom for a Sidekiq service that you already run, with its Redis in a VPC.

terraform {
  required_providers {
    aws = { source = "hashicorp/aws", version = ">= 6.0" }
  }
}

variable "release" {
  description = "The folder that deploy/release built."
  type        = string
}

variable "service_arn" {
  description = "The Sidekiq service, in the cluster prod. In the state that holds it, pass its resource instead."
  type        = string
}

variable "subnet_ids" {
  description = "Subnets that reach Redis, and have a NAT gateway or endpoints for AWS's APIs."
  type        = list(string)
}

variable "redis_security_group_id" {
  description = "The security group of Redis, which is opened to the scaler."
  type        = string
}

data "aws_ecs_cluster" "prod" {
  cluster_name = "prod"
}

data "aws_subnet" "first" {
  id = var.subnet_ids[0]
}

resource "aws_security_group" "scaler" {
  name   = "headroom-scaler"
  vpc_id = data.aws_subnet.first.vpc_id
}

resource "aws_vpc_security_group_egress_rule" "to_redis_and_aws" {
  security_group_id = aws_security_group.scaler.id
  cidr_ipv4         = "0.0.0.0/0"
  ip_protocol       = "-1"
}

resource "aws_vpc_security_group_ingress_rule" "from_scaler" {
  security_group_id            = var.redis_security_group_id
  referenced_security_group_id = aws_security_group.scaler.id
  ip_protocol                  = "tcp"
  from_port                    = 6379
  to_port                      = 6379
}

module "headroom" {
  source  = "./.."
  release = var.release
  network = { subnet_ids = var.subnet_ids, security_group_ids = [aws_security_group.scaler.id] }

  # The SSM parameter holds the application's whole REDIS_URL.
  brokers = { jobs = { kind = "sidekiq", secret = "/prod/shop/redis-url" } }

  services = {
    shop-jobs = {
      cluster   = data.aws_ecs_cluster.prod
      service   = { arn = var.service_arn }
      broker    = "jobs"
      queue     = ["critical", "default"]
      max_wait  = "30s"
      max_tasks = 40
      dry_run   = true
    }
  }
}
