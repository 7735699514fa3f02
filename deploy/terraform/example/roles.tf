# The workers' own roles, which have nothing to do with headroom.

locals {
  principals = { orders = "ecs-tasks", execution = "ecs-tasks", renders = "ec2" }
  queues     = { orders = [aws_sqs_queue.orders.arn, aws_sqs_queue.refunds.arn], renders = [aws_sqs_queue.renders.arn] }
}

data "aws_partition" "this" {}

resource "aws_iam_role" "worker" {
  for_each    = local.principals
  name_prefix = "${each.key}-"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "${each.value}.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy" "consume" {
  for_each = local.queues
  role     = aws_iam_role.worker[each.key].id
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect   = "Allow"
      Action   = ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:ChangeMessageVisibility"]
      Resource = each.value
    }]
  })
}

resource "aws_iam_role_policy_attachment" "managed" {
  for_each   = { execution = "service-role/AmazonECSTaskExecutionRolePolicy", renders = "AmazonSSMManagedInstanceCore" }
  role       = aws_iam_role.worker[each.key].name
  policy_arn = "arn:${data.aws_partition.this.partition}:iam::aws:policy/${each.value}"
}
