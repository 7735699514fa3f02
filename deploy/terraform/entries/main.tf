# Entries of the configuration, with ARNs and names in place of resources, each in an SSM parameter of its own.

terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}

variable "path" {
  description = "The SSM path that the parameters stand under."
  type        = string
}

# These are of any type, because an object type would drop a mistyped key without a word.
variable "services" {
  description = "By the names of their parameters."
  type        = any
}

variable "groups" {
  description = "By the names of their parameters, each with its hook."
  type        = any
  default     = {}
}

variable "brokers" {
  description = "By their names."
  type        = any
}

variable "other_brokers" {
  description = "The names of brokers that are defined elsewhere."
  type        = list(string)
}

data "aws_partition" "this" {}

locals {
  services = {
    for key, entry in var.services : key => merge(
      entry,
      { for name, resource in entry : name => try(resource.arn, resource) if contains(["cluster", "service", "dead_letter_queue"], name) },
      { for name, group in entry : name => try(group.name, group) if name == "group" },
      { for name, second in entry : name => merge(
        second,
        { for part, resource in second : part => try(resource.arn, resource) if contains(["cluster", "service"], part) },
      ) if name == "overflow_to" },
      # A broker's queues are plain names.
      { queue = [for queue in flatten([entry.queue]) : try(queue.arn, merge(queue, { name = queue.name.arn }), queue)] },
    )
  }

  groups = {
    for key, entry in var.groups : key => merge(
      entry,
      { group = entry.group.name },
      { for name, cluster in entry : name => try(cluster.arn, cluster) if name == "ecs_cluster" },
    )
  }

  brokers = { for key, entry in var.brokers : key => merge(entry, { broker = key }) }

  # The services, and those that they overflow to.
  targets       = flatten([for entry in local.services : [entry, try(entry.overflow_to, {})]])
  scaled_groups = flatten([for entry in local.services : try(entry.group, [])])
  secrets       = flatten([for entry in local.brokers : [for key, name in entry : split("#", name)[0] if contains(["secret", "ca"], key)]])
  partition     = data.aws_partition.this.partition

  # A parameter's version or label is no part of its ARN. A call may leave out the six random characters that end a
  # secret's ARN, but a policy may not; `jobs-broker` can be a name, or the name `jobs` with its suffix.
  secret_arns = concat(
    [for name in local.secrets : "arn:*:ssm:*:*:parameter${split(":", name)[0]}" if startswith(name, "/")],
    [for name in local.secrets : name if length(regexall("^arn:[^:]*:(ssm:|secretsmanager:.*-[^-]{6}$)", name)) > 0],
    [for name in local.secrets : "${name}-??????" if strcontains(name, ":secretsmanager:")],
  )
}

resource "aws_ssm_parameter" "service" {
  for_each       = toset(keys(var.services))
  name           = "${var.path}/services/${each.key}"
  type           = "String"
  insecure_value = jsonencode({ services = [local.services[each.key]] })

  lifecycle {
    precondition {
      condition     = length(local.faults["services.${each.key}"]) == 0
      error_message = "services.${each.key} has ${join("; ", local.faults["services.${each.key}"])}."
    }
    precondition {
      condition     = length(local.loose_names[each.key]) == 0
      error_message = "services.${each.key} has ${join("; ", local.loose_names[each.key])}."
    }
  }

  depends_on = [aws_ssm_parameter.broker]
}

resource "aws_ssm_parameter" "group" {
  for_each       = toset(keys(var.groups))
  name           = "${var.path}/groups/${each.key}"
  type           = "String"
  insecure_value = jsonencode({ groups = [local.groups[each.key]] })

  lifecycle {
    precondition {
      condition     = length(local.faults["groups.${each.key}"]) == 0
      error_message = "groups.${each.key} has ${join("; ", local.faults["groups.${each.key}"])}."
    }
  }
}

resource "aws_ssm_parameter" "broker" {
  for_each       = toset(keys(var.brokers))
  name           = "${var.path}/brokers/${each.key}"
  type           = "String"
  insecure_value = jsonencode({ brokers = [local.brokers[each.key]] })

  lifecycle {
    precondition {
      condition     = length(local.faults["brokers.${each.key}"]) == 0
      error_message = "brokers.${each.key} has ${join("; ", local.faults["brokers.${each.key}"])}."
    }
  }
}

output "groups" {
  description = "The groups to drain, with names in place of resources."
  value       = local.groups
}

output "policy_values" {
  description = "What the scaler's role needs for these entries."
  value = {
    ClusterArns = distinct(flatten([for target in local.targets : try(target.cluster, [])]))
    ServiceArns = flatten([for target in local.targets : try(target.service, [])])
    QueueArns = flatten([
      for entry in local.services : [for queue in entry.queue : try(queue.name, queue)] if !contains(keys(entry), "broker")
    ])
    ScaledGroupArns      = formatlist("arn:${local.partition}:autoscaling:*:*:autoScalingGroup:*:autoScalingGroupName/%s", local.scaled_groups)
    AllIfGroupsAreScaled = length(local.scaled_groups) > 0 ? ["*"] : []
    SecretArns           = local.secret_arns
  }
}
