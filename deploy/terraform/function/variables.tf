variable "program" {
  description = "scaler or drainer."
  type        = string
}

variable "stack" {
  description = "The settings that both functions share."
  type = object({
    name                 = string
    release              = string
    architecture         = string
    namespace            = string
    config_path          = string
    reserved_concurrency = number
    log_retention_days   = number
    alarm_topic          = object({ arn = string })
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
