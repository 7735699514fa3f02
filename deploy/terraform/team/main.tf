# One team's services, beside a platform's deployment of headroom: their entries, their permissions and their alarms.

terraform {
  required_version = ">= 1.5"
  required_providers {
    aws = { source = "hashicorp/aws", version = ">= 6.0" }
  }
}

variable "owner" {
  description = "The team's name. Each of its services gets it as its owner."
  type        = string
}

variable "services" {
  description = "As in the main module."
  type        = any
}

variable "brokers" {
  description = "As in the main module. A broker's name must be unique among all teams."
  type        = any
  default     = {}
}

variable "other_brokers" {
  description = "The names of brokers that these services use, and that another module or document defines."
  type        = list(string)
  default     = []
}

variable "alarm_topic" {
  description = "The SNS topic that the alarms on these services go to. Without it there are none."
  type        = object({ arn = string })
  default     = null
}

variable "grant" {
  description = "Whether to add these services to the scaler's role. Where the platform sets managed_tag, tags do that."
  type        = bool
  default     = true
}

variable "name" {
  description = "That of the platform's deployment."
  type        = string
  default     = "headroom"
}

data "aws_lambda_function" "scaler" {
  function_name = "${var.name}-scaler"
}

locals {
  platform = data.aws_lambda_function.scaler.environment[0].variables
  # The partition, the region and the account are the scaler's.
  arn   = split(":", data.aws_lambda_function.scaler.arn)
  needs = module.entries.policy_values
}

module "entries" {
  source        = "../entries"
  path          = "${local.platform.HEADROOM_CONFIG_PATH}/teams/${var.owner}"
  services      = { for key, entry in var.services : key => merge(entry, { owner = var.owner }) }
  brokers       = var.brokers
  other_brokers = var.other_brokers
}

module "policy" {
  source = "../policy"
  name   = "scaler"
  values = merge(
    { for name in ["ManagedTag", "Namespace", "LogGroupArn", "ConfigArns", "TickQueueArn", "AllIfInVpc"] : name => [] },
    local.needs,
    { Region = [local.arn[3]] },
  )
}

resource "aws_iam_role_policy" "this" {
  count  = var.grant ? 1 : 0
  name   = "team-${var.owner}"
  role   = basename(data.aws_lambda_function.scaler.role)
  policy = module.policy.json
}

module "alarms" {
  source    = "../alarms"
  group     = "owner"
  prefix    = "${var.name}-team-${var.owner}"
  namespace = local.platform.HEADROOM_NAMESPACE
  owner     = var.owner
  topic     = var.alarm_topic
}
