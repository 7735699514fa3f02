locals {
  config_path = "/${var.name}"
  groups      = module.entries.groups
}

module "entries" {
  source        = "./entries"
  path          = local.config_path
  services      = var.services
  brokers       = var.brokers
  other_brokers = var.other_brokers
  groups        = { for key, entry in var.groups : key => merge({ hook = "${var.name}-drain" }, entry) }
}

moved {
  from = aws_ssm_parameter.service
  to   = module.entries.aws_ssm_parameter.service
}

moved {
  from = aws_ssm_parameter.group
  to   = module.entries.aws_ssm_parameter.group
}

resource "aws_ssm_parameter" "pools" {
  count          = length(var.pools) > 0 ? 1 : 0
  name           = "${local.config_path}/pools"
  type           = "String"
  insecure_value = jsonencode({ pools = [for name, limit in var.pools : { pool = name, max_tasks = limit }] })
}
