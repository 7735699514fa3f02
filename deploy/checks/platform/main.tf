# A platform with no service of its own.

terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}

variable "release" {}

module "headroom" {
  source    = "../../terraform"
  release   = var.release
  for_teams = true
}
