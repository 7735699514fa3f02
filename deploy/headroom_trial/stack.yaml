AWSTemplateFormatVersion: "2010-09-09"
Description: A queue and toy workers for a trial of headroom. deploy/trial deletes it again.

Parameters:
  Revision:
    Type: String
    Description: 0 leaves the service out, so that its programs can be uploaded first. Any other change is a deployment.

Conditions:
  HasService: !Not [!Equals [!Ref Revision, "0"]]

Resources:
  Bucket:
    Type: AWS::S3::Bucket
  Queue:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: 600
  Logs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /${AWS::StackName}/workers
      RetentionInDays: 1
  Cluster:
    Type: AWS::ECS::Cluster
    Properties:
      ClusterName: !Ref AWS::StackName
      # If the account turns it on by default, it would leave a log group behind.
      ClusterSettings:
        - { Name: containerInsights, Value: disabled }

  # A public subnet needs no NAT gateway. The security group lets nothing in.
  Vpc:
    Type: AWS::EC2::VPC
    Properties:
      CidrBlock: 10.0.0.0/24
  Subnet:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref Vpc
      CidrBlock: 10.0.0.0/24
      AvailabilityZone: !Select [0, !GetAZs ""]
  Gateway:
    Type: AWS::EC2::InternetGateway
  Attachment:
    Type: AWS::EC2::VPCGatewayAttachment
    Properties:
      VpcId: !Ref Vpc
      InternetGatewayId: !Ref Gateway
  Routes:
    Type: AWS::EC2::RouteTable
    Properties:
      VpcId: !Ref Vpc
  WayOut:
    Type: AWS::EC2::Route
    DependsOn: Attachment
    Properties:
      RouteTableId: !Ref Routes
      DestinationCidrBlock: 0.0.0.0/0
      GatewayId: !Ref Gateway
  SubnetRoutes:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties:
      RouteTableId: !Ref Routes
      SubnetId: !Ref Subnet
  Security:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: Workers of the trial
      VpcId: !Ref Vpc

  # It serves the workers, their agent, and ECS's writing of their log.
  Role:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal:
              Service: ecs-tasks.amazonaws.com
      Policies:
        - PolicyName: work
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage]
                Resource: !GetAtt Queue.Arn
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub arn:${AWS::Partition}:s3:::${Bucket}/programs/*
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !Sub arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:/${AWS::StackName}/workers:*
              - Effect: Allow
                Action: [ecs:UpdateTaskProtection, ecs:DescribeServices, ecs:ListTasks, ecs:DescribeTasks]
                Resource: "*"
                Condition:
                  ArnLike:
                    ecs:cluster: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:cluster/${AWS::StackName}
              - Effect: Allow
                Action: ecs:DescribeTaskDefinition
                Resource: "*"

  # Lambda's image is public and has boto3, so nothing needs Docker. A first container fetches the two programs.
  Task:
    Type: AWS::ECS::TaskDefinition
    Condition: HasService
    Properties:
      Family: !Sub ${AWS::StackName}-worker
      RequiresCompatibilities: [FARGATE]
      NetworkMode: awsvpc
      Cpu: "256"
      Memory: "512"
      TaskRoleArn: !GetAtt Role.Arn
      ExecutionRoleArn: !GetAtt Role.Arn
      Volumes:
        - Name: programs
      ContainerDefinitions:
        - Name: fetch
          Image: public.ecr.aws/lambda/python:3.13
          Essential: false
          EntryPoint: [python3, -c]
          Command:
            - !Sub |
              import boto3, os
              for name in ("headroom-agent", "worker.py"):
                  boto3.client("s3").download_file("${Bucket}", "programs/" + name, "/programs/" + name)
                  os.chmod("/programs/" + name, 0o755)
          Environment:
            - { Name: PYTHONPATH, Value: /var/runtime }
            - { Name: AWS_DEFAULT_REGION, Value: !Ref "AWS::Region" }
          MountPoints:
            - { SourceVolume: programs, ContainerPath: /programs }
          LogConfiguration:
            LogDriver: awslogs
            Options: { awslogs-group: !Ref Logs, awslogs-region: !Ref "AWS::Region", awslogs-stream-prefix: trial }
        - Name: worker
          Image: public.ecr.aws/lambda/python:3.13
          EntryPoint: [/programs/headroom-agent, run, --poll, 10s, --]
          Command: [python3, /programs/worker.py]
          Environment:
            - { Name: PYTHONPATH, Value: /var/runtime }
            - { Name: AWS_DEFAULT_REGION, Value: !Ref "AWS::Region" }
            - { Name: QUEUE_URL, Value: !Ref Queue }
            - { Name: REVISION, Value: !Ref Revision }
          MountPoints:
            - { SourceVolume: programs, ContainerPath: /programs, ReadOnly: true }
          DependsOn:
            - { ContainerName: fetch, Condition: SUCCESS }
          LogConfiguration:
            LogDriver: awslogs
            Options: { awslogs-group: !Ref Logs, awslogs-region: !Ref "AWS::Region", awslogs-stream-prefix: trial }

  # It has no DesiredCount, so it begins with one task, and a deployment leaves the count to headroom.
  Service:
    Type: AWS::ECS::Service
    Condition: HasService
    DependsOn: [WayOut, SubnetRoutes]
    Properties:
      ServiceName: work
      Cluster: !Ref Cluster
      TaskDefinition: !Ref Task
      LaunchType: FARGATE
      AvailabilityZoneRebalancing: DISABLED
      DeploymentConfiguration:
        DeploymentCircuitBreaker: { Enable: true, Rollback: false }
      NetworkConfiguration:
        AwsvpcConfiguration:
          AssignPublicIp: ENABLED
          Subnets: [!Ref Subnet]
          SecurityGroups: [!Ref Security]

Outputs:
  Bucket:
    Value: !Ref Bucket
  QueueUrl:
    Value: !Ref Queue
  QueueArn:
    Value: !GetAtt Queue.Arn
