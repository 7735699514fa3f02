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

# Names that point nowhere. The role is made from ARNs, so a bare name would give a scaler that may read nothing.
locals {
  known_brokers = concat(keys(var.brokers), var.other_brokers)

  loose_names = {
    for key, entry in var.services : key => flatten([
      [for part in [entry, try(entry.overflow_to, {})] : [
        for name, value in part : "a name for ${name}, which must be a resource or a data source, such as aws_ecs_cluster.prod"
        if contains(["cluster", "service", "dead_letter_queue"], name) && !can(keys(value))
      ]],
      [for queue in flatten([entry.queue]) : "a name for a queue in SQS, which must be a resource or a data source; or else add broker"
      if !contains(keys(entry), "broker") && !contains(try(keys(queue), []), "arn") && !can(keys(queue.name)) && !can(regex("^arn:", try(queue.name, queue)))],
      [for name in flatten([try(entry.broker, [])]) : "the broker ${name}, which is not among brokers or other_brokers"
      if length(local.known_brokers) > 0 && !contains(local.known_brokers, name)],
    ])
  }
}
