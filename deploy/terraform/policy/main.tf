# Fills in one of the policies of ../../shared/iam.

variable "name" {
  description = "The policy's file, without .json."
  type        = string
}

variable "values" {
  description = "A list for each $Name in it. A statement is left out if one of its lists is empty."
  type        = map(list(string))
}

locals {
  values = { for name, list in var.values : format("$%s", name) => list }

  statements = [
    for statement in jsondecode(file("${path.module}/../../shared/iam/${var.name}.json")).Statement : statement
    if alltrue([for name in regexall("\\$\\w+", jsonencode(statement)) : length(local.values[name]) > 0])
  ]
}

output "json" {
  value = jsonencode({
    Version = "2012-10-17"
    Statement = [
      for statement in local.statements : merge(
        statement,
        { Resource = lookup(local.values, statement.Resource, [statement.Resource]) },
        { for key, tests in statement : key => {
          for test, fields in tests : test => { for field, value in fields : field => local.values[value] }
        } if key == "Condition" },
      )
    ]
  })
}
