variable "release" {
  description = "The folder that deploy/release built."
  type        = string
}

variable "agent_image" {
  description = "The release's image of headroom-agent, in a registry of yours."
  type        = string
}

variable "worker_image" {
  description = "The image of the orders worker."
  type        = string
}

variable "render_ami" {
  description = "An AMI with the SSM Agent, which starts the render worker."
  type        = string
}

variable "subnet_ids" {
  description = "Subnets from which the workers reach AWS's APIs."
  type        = list(string)
}
