# A Fargate worker whose image stays as it is. An init container hands it the agent.

resource "aws_ecs_cluster" "prod" {
  name = "prod"
}

resource "aws_sqs_queue" "orders" {
  name = "orders"
}

resource "aws_sqs_queue" "refunds" {
  name = "refunds"
}

module "agent_policy" {
  source = "../policy"
  name   = "agent-run"
  values = { ClusterArns = [aws_ecs_cluster.prod.arn] }
}

resource "aws_iam_role_policy" "agent" {
  name   = "headroom-agent"
  role   = aws_iam_role.worker["orders"].id
  policy = module.agent_policy.json
}

resource "aws_ecs_task_definition" "orders" {
  family                   = "orders-worker"
  requires_compatibilities = ["FARGATE"]
  network_mode             = "awsvpc"
  cpu                      = 256
  memory                   = 512
  task_role_arn            = aws_iam_role.worker["orders"].arn
  execution_role_arn       = aws_iam_role.worker["execution"].arn

  volume {
    name = "headroom"
  }

  container_definitions = jsonencode([
    {
      name        = "headroom-agent"
      image       = var.agent_image
      essential   = false
      command     = ["install", "/headroom"]
      mountPoints = [{ sourceVolume = "headroom", containerPath = "/headroom" }]
    },
    {
      name        = "worker"
      image       = var.worker_image
      essential   = true
      entryPoint  = ["/headroom/headroom-agent", "run", "--"]
      command     = ["python", "worker.py"]
      mountPoints = [{ sourceVolume = "headroom", containerPath = "/headroom", readOnly = true }]
      dependsOn   = [{ containerName = "headroom-agent", condition = "SUCCESS" }]
    },
  ])
}

resource "aws_ecs_service" "orders" {
  name            = "orders-worker"
  cluster         = aws_ecs_cluster.prod.arn
  task_definition = aws_ecs_task_definition.orders.arn
  launch_type     = "FARGATE"
  desired_count   = 1

  network_configuration {
    subnets = var.subnet_ids
  }

  # From here on the count is headroom's.
  lifecycle {
    ignore_changes = [desired_count]
  }

  depends_on = [aws_iam_role_policy.agent]
}
