variable "release" {
  description = "The folder that holds the functions' zips, as deploy/release builds it."
  type        = string
}

# These three are of any type, because an object type would drop a mistyped key without a word.
variable "services" {
  description = <<-TEXT
    A map of the services to scale, each with the keys of the manual's "Services". In place of names, cluster,
    service, group and queue take your resources or data sources, also within overflow_to and a queue's own promise.
  TEXT
  type        = any
  default     = {}
}

variable "groups" {
  description = <<-TEXT
    A map of the groups to drain, each with the keys of the manual's "Groups to drain". group and ecs_cluster take
    your resources or data sources. The module adds the hook to each group.
  TEXT
  type        = any
  default     = {}
}

variable "brokers" {
  description = "A map of the brokers by their names, each with the keys of the manual's page on brokers."
  type        = any
  default     = {}
}

variable "other_brokers" {
  description = "The names of brokers that these services use, and that another module or document defines."
  type        = list(string)
  default     = []
}

variable "network" {
  description = "For brokers in a VPC, where the scaler runs. The subnets need a route to AWS's APIs."
  type        = object({ subnet_ids = list(string), security_group_ids = list(string) })
  default     = null
}

variable "secret_arns" {
  description = "Parameters and secrets that the scaler may read, beyond those that brokers names."
  type        = list(string)
  default     = []
}

variable "for_teams" {
  description = "Creates the scaler even without services, so that teams can add theirs with the module team."
  type        = bool
  default     = false
}

variable "owner_topics" {
  description = "By owner, the SNS topic that the alarms on that owner's services go to."
  type        = map(object({ arn = string }))
  default     = {}
}

variable "pools" {
  description = "The most tasks of each pool, by its name."
  type        = map(number)
  default     = {}
}

variable "managed_tag" {
  description = "Lets the scaler use whatever has the tag headroom:managed with this value, in place of a list of ARNs."
  type        = string
  default     = null
}

variable "name" {
  description = "The start of every resource's name, and the SSM path of the configuration."
  type        = string
  default     = "headroom"

  validation {
    condition     = can(regex("^[A-Za-z][A-Za-z0-9-]{0,28}$", var.name))
    error_message = "Use up to 29 letters, digits and hyphens."
  }
}

variable "namespace" {
  description = "The CloudWatch namespace of the state and metrics. Each deployment in a region needs its own."
  type        = string
  default     = "Headroom"

  validation {
    condition     = can(regex("^[A-Za-z0-9_./-]{1,255}$", var.namespace)) && !startswith(var.namespace, "AWS/")
    error_message = "Use letters, digits and _./-, and do not begin with AWS/."
  }
}

variable "tick" {
  description = "The time between the scaler's ticks."
  type        = string
  default     = "15s"

  validation {
    condition     = contains(["10s", "12s", "15s", "20s", "30s", "60s"], var.tick)
    error_message = "Use 10s, 12s, 15s, 20s, 30s or 60s."
  }
}

variable "architecture" {
  description = "The functions' processor. The release must hold zips for it."
  type        = string
  default     = "x86_64"
}

variable "reserved_concurrency" {
  description = "Concurrency to reserve for the drainer. Above 0 the scaler gets 1, so that its ticks cannot overlap."
  type        = number
  default     = 0
}

variable "log_retention_days" {
  description = "How long the functions' logs are kept."
  type        = number
  default     = 30
}

variable "alarm_topic" {
  description = "The SNS topic that alarms go to. Without it there are none."
  type        = object({ arn = string })
  default     = null
}

variable "dashboard" {
  description = "Whether to create a CloudWatch dashboard."
  type        = bool
  default     = false
}
