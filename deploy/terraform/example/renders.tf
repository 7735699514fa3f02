# A worker that runs straight on instances, writes /run/render.pid, and finishes its job on TERM.

resource "aws_sqs_queue" "renders" {
  name = "renders"
}

resource "aws_iam_instance_profile" "renders" {
  role = aws_iam_role.worker["renders"].name
}

resource "aws_launch_template" "renders" {
  image_id      = var.render_ami
  instance_type = "c6i.large"

  iam_instance_profile {
    arn = aws_iam_instance_profile.renders.arn
  }
}

# It has no desired_capacity, so Terraform leaves that to headroom.
resource "aws_autoscaling_group" "renders" {
  name                = "render-hosts"
  min_size            = 0
  max_size            = 40
  vpc_zone_identifier = var.subnet_ids

  launch_template {
    id      = aws_launch_template.renders.id
    version = aws_launch_template.renders.latest_version
  }
}
