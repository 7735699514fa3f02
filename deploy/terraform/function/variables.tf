variable "program" {
  description = "scaler or drainer."
  type        = string
}

variable "stack" {
  description = "The settings that both functions share."
  type = object({
    name               = string
    release            = string
    architecture       = string
    namespace          = string
    config_path        = string
    log_retention_days = number
    alarm_topic        = object({ arn = string })
  })
}

variable "environment" {
  description = "This function's own variables."
  type        = map(string)
}

variable "policy_values" {
  description = "The lists that its policy names."
  type        = map(list(string))
}

variable "triggers" {
  description = "Its EventBridge rules by name, each with a schedule or a pattern."
  type        = map(object({ schedule = optional(string), pattern = optional(string) }))
}

variable "reserved_concurrency" {
  description = "0 reserves none."
  type        = number
}

variable "network" {
  description = "Where it runs, if in a VPC."
  type        = object({ subnet_ids = list(string), security_group_ids = list(string) })
  default     = null
}
