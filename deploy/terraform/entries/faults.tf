# What the configuration's schema finds wrong with each entry, so that a plan fails and not the next tick.

locals {
  schema = jsondecode(file("${path.module}/../../shared/config.schema.json"))
  rules  = merge(local.schema.definitions, { group = local.schema.properties.groups.items })

  # Each entry, as the objects within it and the kind of each.
  parts = merge(
    { for key, entry in var.services : "services.${key}" => concat(
      [{ kind = "service", fields = entry }],
      [for second in flatten([try(entry.overflow_to, [])]) : { kind = "overflow", fields = second }],
      [for schedule in flatten([try(entry.schedules, [])]) : { kind = "schedule", fields = schedule }],
      [for queue in flatten([entry.queue]) : { kind = "promise", fields = queue } if can(keys(queue)) && !contains(try(keys(queue), []), "arn")],
    ) },
    { for key, entry in var.groups : "groups.${key}" => [{ kind = "group", fields = entry }] },
    { for key, entry in local.brokers : "brokers.${key}" => [{ kind = "broker", fields = entry }] },
  )

  # Every field that the schema knows, with its rule.
  fields = {
    for place, parts in local.parts : place => flatten([
      for part in parts : [
        for key, rule in local.rules[part.kind].properties : { key = key, value = part.fields[key], rule = rule }
        if contains(keys(part.fields), key)
      ]
    ])
  }

  faults = {
    for place, parts in local.parts : place => flatten([
      [for part in parts : [
        for key in setsubtract(keys(part.fields), keys(local.rules[part.kind].properties)) : "an unknown key, ${key}"
      ]],
      [for field in local.fields[place] : [
        for keyword, rule in field.rule : "a value for ${field.key} that headroom would refuse"
        if(
          keyword == "pattern" ? !can(regex(rule, field.value)) :
          keyword == "enum" ? !try(contains([for choice in rule : lower(choice)], lower(field.value)), false) :
          keyword == "minimum" ? !try(field.value >= rule, false) :
          keyword == "maximum" ? !try(field.value <= rule, false) : false
        )
      ]],
      # A maximum of zero stops a service, whatever its minimum is.
      [for part in parts : "a min_tasks above its max_tasks" if try(part.fields.min_tasks > part.fields.max_tasks && part.fields.max_tasks > 0, false)],
      [for part in parts : "a password in its url, which belongs in a secret" if can(regex("^[a-z]+://[^/@]*:[^/@]*@", part.fields.url))],
    ])
  }
}
