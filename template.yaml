AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: headroom scales queue workers on ECS and EC2 to a promised wait, and drains EC2 instances before they go.

# The generated parts come from deploy/shared. After a change there, run: UPDATE=1 cargo test generated

Parameters:
  Config:
    Type: String
    Default: ""
    Description: The configuration as YAML or JSON, up to about 3.5 KB. For more, use ConfigPath.
  ConfigPath:
    Type: String
    Default: ""
    AllowedPattern: ^(/[A-Za-z0-9_.-]+)*$
    ConstraintDescription: must be empty, or a path such as /headroom with no slash at its end
    Description: An SSM path with a configuration document in each parameter.
  ServiceArns:
    Type: CommaDelimitedList
    Default: ""
    Description: The ECS services that the scaler may change; wildcards are allowed.
  ScaledGroupNames:
    Type: CommaDelimitedList
    Default: ""
    Description: The Auto Scaling groups whose desired capacity the scaler may change; wildcards are allowed.
  ManagedTag:
    Type: String
    Default: ""
    AllowedPattern: ^[A-Za-z0-9_.-]*$
    Description: The scaler may also use each service, group and queue whose tag headroom:managed has this value.
  QueueArns:
    Type: CommaDelimitedList
    Default: ""
    Description: The SQS queues whose depth the scaler may read; wildcards are allowed.
  ClusterArns:
    Type: CommaDelimitedList
    Default: ""
    Description: The ECS clusters of those services, and of groups that set ecs_cluster.
  GroupNames:
    Type: CommaDelimitedList
    Default: ""
    Description: The Auto Scaling groups whose instances the drainer may hold; wildcards are allowed. Empty means no drainer.
  Namespace:
    Type: String
    Default: Headroom
    AllowedPattern: ^(?!AWS/)[A-Za-z0-9_./-]{1,255}$
    Description: The CloudWatch namespace of the state and metrics. Each stack in a region needs its own.
  Tick:
    Type: String
    Default: 15s
    AllowedPattern: ^(([1-5][0-9]|60)s?|1m)$
    ConstraintDescription: must be from 10s to 60s
    Description: Time between the scaler's ticks.
  SubnetIds:
    Type: CommaDelimitedList
    Default: ""
    Description: For brokers in a VPC, the scaler's subnets. They need a route to AWS's APIs.
  SecurityGroupIds:
    Type: CommaDelimitedList
    Default: ""
    Description: The scaler's security groups in those subnets.
  SecretArns:
    Type: CommaDelimitedList
    Default: ""
    Description: The SSM parameters and Secrets Manager secrets that brokers name; wildcards are allowed.
  Architecture:
    Type: String
    Default: x86_64
    AllowedValues: [x86_64, arm64]
    Description: The functions' processor. When you build from source, pass the same value to sam build.
  ReservedConcurrency:
    Type: Number
    Default: 0
    MinValue: 0
    Description: Concurrency to reserve for the drainer. Above 0 the scaler gets 1, so that its ticks cannot overlap.
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653]
  AlarmTopicArn:
    Type: String
    Default: ""
    Description: The SNS topic that alarms go to. Empty means no alarms.
  CreateDashboard:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]

Rules:
  SomethingToDo:
    Assertions:
      - Assert: !Or
          - !Not [!Contains [!Ref ServiceArns, ""]]
          - !Not [!Contains [!Ref ScaledGroupNames, ""]]
          - !Not [!Equals [!Ref ManagedTag, ""]]
          - !Not [!Contains [!Ref GroupNames, ""]]
        AssertDescription: Set ServiceArns, ScaledGroupNames or ManagedTag for the scaler, or GroupNames for the drainer.
      - Assert: !Or [!Not [!Equals [!Ref Config, ""]], !Not [!Equals [!Ref ConfigPath, ""]]]
        AssertDescription: Set Config or ConfigPath.
  Network:
    RuleCondition: !Not [!Contains [!Ref SubnetIds, ""]]
    Assertions:
      - Assert: !Not [!Contains [!Ref SecurityGroupIds, ""]]
        AssertDescription: SubnetIds needs SecurityGroupIds too.
  ScalerClusters:
    RuleCondition: !Or [!Not [!Contains [!Ref ServiceArns, ""]], !Not [!Equals [!Ref ManagedTag, ""]]]
    Assertions:
      - Assert: !Not [!Contains [!Ref ClusterArns, ""]]
        AssertDescription: The scaler also needs ClusterArns; headroom check prints them, and a wildcard will do.

Conditions:
  HasServices: !Not [!Equals [!Join ["", !Ref ServiceArns], ""]]
  HasQueues: !Not [!Equals [!Join ["", !Ref QueueArns], ""]]
  HasScaledGroups: !Not [!Equals [!Join ["", !Ref ScaledGroupNames], ""]]
  HasManagedTag: !Not [!Equals [!Ref ManagedTag, ""]]
  MayScaleGroups: !Or [!Condition HasScaledGroups, !Condition HasManagedTag]
  HasScaler: !Or [!Condition HasServices, !Condition MayScaleGroups]
  HasFastTicks: !And
    - !Condition HasScaler
    - !Not [!Or [!Equals [!Ref Tick, 60s], !Equals [!Ref Tick, "60"], !Equals [!Ref Tick, 1m]]]
  HasSubnets: !Not [!Equals [!Join ["", !Ref SubnetIds], ""]]
  HasSecrets: !Not [!Equals [!Join ["", !Ref SecretArns], ""]]
  HasDrainer: !Not [!Equals [!Join ["", !Ref GroupNames], ""]]
  HasClusters: !Not [!Equals [!Join ["", !Ref ClusterArns], ""]]
  HasConfigPath: !Not [!Equals [!Ref ConfigPath, ""]]
  HasReservation: !Not [!Equals [!Ref ReservedConcurrency, "0"]]
  HasTopic: !Not [!Equals [!Ref AlarmTopicArn, ""]]
  HasScalerAlarms: !And [!Condition HasScaler, !Condition HasTopic]
  HasDrainerAlarms: !And [!Condition HasDrainer, !Condition HasTopic]
  HasDashboard: !Equals [!Ref CreateDashboard, "true"]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [!Ref Architecture]
    # Under a minute, so that an invocation ends before the next begins.
    Timeout: 59
    # The next minute's run is better than a repeat of a stale one.
    EventInvokeConfig:
      MaximumRetryAttempts: 0
      MaximumEventAgeInSeconds: 60
    Environment:
      Variables:
        HEADROOM_CONFIG: !Ref Config
        HEADROOM_CONFIG_PATH: !Ref ConfigPath
        HEADROOM_NAMESPACE: !Ref Namespace

Resources:
  Scaler:
    Type: AWS::Serverless::Function
    Condition: HasScaler
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties:
        Binary: headroom-scaler
    Properties:
      FunctionName: !Sub ${AWS::StackName}-scaler
      CodeUri: .
      MemorySize: 256
      ReservedConcurrentExecutions: !If [HasReservation, 1, !Ref AWS::NoValue]
      VpcConfig: !If
        - HasSubnets
        - SubnetIds: !Ref SubnetIds
          SecurityGroupIds: !Ref SecurityGroupIds
        - !Ref AWS::NoValue
      Role: !GetAtt ScalerRole.Arn
      LoggingConfig:
        LogGroup: !Ref ScalerLogs
      Environment:
        Variables:
          HEADROOM_TICK: !Ref Tick
          HEADROOM_TICK_QUEUE: !If [HasFastTicks, !Ref TickQueue, ""]
          HEADROOM_ALARMS: !If [HasTopic, "true", "false"]
      Events:
        EveryMinute:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)
            RetryPolicy:
              MaximumRetryAttempts: 0
              MaximumEventAgeInSeconds: 60

  # The minute's tick sends a delayed message for each of the others. One that is not used in time expires.
  TickQueue:
    Type: AWS::SQS::Queue
    Condition: HasFastTicks
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      QueueName: !Sub ${AWS::StackName}-ticks
      MessageRetentionPeriod: 120
      VisibilityTimeout: 120

  Ticks:
    Type: AWS::Lambda::EventSourceMapping
    Condition: HasFastTicks
    Properties:
      EventSourceArn: !GetAtt TickQueue.Arn
      FunctionName: !Ref Scaler

  ScalerLogs:
    Type: AWS::Logs::LogGroup
    Condition: HasScaler
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-scaler
      RetentionInDays: !Ref LogRetentionDays

  ScalerRole:
    Type: AWS::IAM::Role
    Condition: HasScaler
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal:
              Service: lambda.amazonaws.com
      Policies:
        - PolicyName: scale
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # Generated from deploy/shared/iam/scaler.json
              - !If
                - HasQueues
                - Action:
                    - "sqs:GetQueueUrl"
                    - "sqs:GetQueueAttributes"
                  Effect: "Allow"
                  Resource: !Ref QueueArns
                  Sid: "ReadQueues"
                - !Ref AWS::NoValue
              - !If
                - HasServices
                - Action:
                    - "ecs:DescribeServices"
                    - "ecs:ListTagsForResource"
                    - "ecs:UpdateService"
                  Effect: "Allow"
                  Resource: !Ref ServiceArns
                  Sid: "ScaleServices"
                - !Ref AWS::NoValue
              - !If
                - HasScaledGroups
                - Action:
                    - "autoscaling:SetDesiredCapacity"
                  Condition:
                    StringEquals:
                      aws:RequestedRegion: !Ref AWS::Region
                  Effect: "Allow"
                  Resource: !Split
                    - ","
                    - !Sub
                      - arn:${AWS::Partition}:autoscaling:*:*:autoScalingGroup:*:autoScalingGroupName/${Names}
                      - Names: !Join [",arn:*:autoscaling:*:*:autoScalingGroup:*:autoScalingGroupName/", !Ref ScaledGroupNames]
                  Sid: "ScaleGroups"
                - !Ref AWS::NoValue
              - !If
                - HasManagedTag
                - Action:
                    - "sqs:GetQueueUrl"
                    - "sqs:GetQueueAttributes"
                    - "ecs:DescribeServices"
                    - "ecs:ListTagsForResource"
                    - "ecs:UpdateService"
                    - "autoscaling:SetDesiredCapacity"
                  Condition:
                    StringEquals:
                      aws:ResourceTag/headroom:managed: !Ref ManagedTag
                  Effect: "Allow"
                  Resource: "*"
                  Sid: "ScaleWhatIsTagged"
                - !Ref AWS::NoValue
              - !If
                - HasClusters
                - Action:
                    - "ecs:ListTasks"
                    - "ecs:DescribeTasks"
                    - "ecs:GetTaskProtection"
                  Condition:
                    ArnLike:
                      ecs:cluster: !Ref ClusterArns
                  Effect: "Allow"
                  Resource: "*"
                  Sid: "ReadTasks"
                - !Ref AWS::NoValue
              - !If
                - MayScaleGroups
                - Action:
                    - "autoscaling:DescribeAutoScalingGroups"
                    - "autoscaling:DescribeInstanceRefreshes"
                    - "autoscaling:DescribeLifecycleHooks"
                    - "autoscaling:DescribeScalingActivities"
                  Effect: "Allow"
                  Resource: "*"
                  Sid: "ReadGroups"
                - !Ref AWS::NoValue
              - Action:
                  - "ecs:DescribeTaskDefinition"
                  - "cloudwatch:GetMetricData"
                Effect: "Allow"
                Resource: "*"
                Sid: "ReadWhatIamCannotNarrow"
              - Action:
                  - "cloudwatch:PutMetricData"
                Condition:
                  StringEquals:
                    cloudwatch:namespace: !Ref Namespace
                Effect: "Allow"
                Resource: "*"
                Sid: "WriteState"
              - !If
                - HasFastTicks
                - Action:
                    - "sqs:SendMessage"
                  Effect: "Allow"
                  Resource: !GetAtt TickQueue.Arn
                  Sid: "TriggerTicks"
                - !Ref AWS::NoValue
              - !If
                - HasFastTicks
                - Action:
                    - "sqs:ReceiveMessage"
                    - "sqs:DeleteMessage"
                    - "sqs:GetQueueAttributes"
                  Effect: "Allow"
                  Resource: !GetAtt TickQueue.Arn
                  Sid: "LambdaTakesTicks"
                - !Ref AWS::NoValue
              - !If
                - HasSecrets
                - Action:
                    - "ssm:GetParameter"
                    - "secretsmanager:GetSecretValue"
                  Effect: "Allow"
                  Resource: !Ref SecretArns
                  Sid: "ReadSecrets"
                - !Ref AWS::NoValue
              - !If
                - HasSubnets
                - Action:
                    - "ec2:AssignPrivateIpAddresses"
                    - "ec2:CreateNetworkInterface"
                    - "ec2:DeleteNetworkInterface"
                    - "ec2:DescribeNetworkInterfaces"
                    - "ec2:DescribeSubnets"
                    - "ec2:UnassignPrivateIpAddresses"
                  Effect: "Allow"
                  Resource: "*"
                  Sid: "LambdaJoinsTheVpc"
                - !Ref AWS::NoValue
              - Action:
                  - "logs:CreateLogStream"
                  - "logs:PutLogEvents"
                Effect: "Allow"
                Resource: !GetAtt ScalerLogs.Arn
                Sid: "Log"
              - !If
                - HasConfigPath
                - Action:
                    - "ssm:GetParametersByPath"
                  Effect: "Allow"
                  Resource:
                    - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${ConfigPath}
                    - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${ConfigPath}/*
                  Sid: "ReadConfig"
                - !Ref AWS::NoValue
              # End

  Drainer:
    Type: AWS::Serverless::Function
    Condition: HasDrainer
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties:
        Binary: headroom-drainer
    Properties:
      FunctionName: !Sub ${AWS::StackName}-drainer
      CodeUri: .
      MemorySize: 256
      ReservedConcurrentExecutions: !If [HasReservation, !Ref ReservedConcurrency, !Ref AWS::NoValue]
      Role: !GetAtt DrainerRole.Arn
      LoggingConfig:
        LogGroup: !Ref DrainerLogs
      Environment:
        Variables:
          HEADROOM_PROBE_DOCUMENT: !Ref ProbeDocument
      Events:
        Sweep:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)
            RetryPolicy:
              MaximumRetryAttempts: 0
              MaximumEventAgeInSeconds: 60
        Terminating:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.autoscaling]
              detail-type: [EC2 Instance-terminate Lifecycle Action]

  DrainerLogs:
    Type: AWS::Logs::LogGroup
    Condition: HasDrainer
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-drainer
      RetentionInDays: !Ref LogRetentionDays

  DrainerRole:
    Type: AWS::IAM::Role
    Condition: HasDrainer
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal:
              Service: lambda.amazonaws.com
      Policies:
        - PolicyName: drain
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # Generated from deploy/shared/iam/drainer.json
              - Action:
                  - "autoscaling:DescribeAutoScalingGroups"
                  - "autoscaling:DescribeLifecycleHooks"
                  - "autoscaling:DescribeScalingActivities"
                  - "autoscaling:DescribeWarmPool"
                  - "ssm:ListCommandInvocations"
                Effect: "Allow"
                Resource: "*"
                Sid: "ReadWhatIamCannotNarrow"
              - Action:
                  - "autoscaling:RecordLifecycleActionHeartbeat"
                  - "autoscaling:CompleteLifecycleAction"
                Condition:
                  StringEquals:
                    aws:RequestedRegion: !Ref AWS::Region
                Effect: "Allow"
                Resource: !Split
                  - ","
                  - !Sub
                    - arn:${AWS::Partition}:autoscaling:*:*:autoScalingGroup:*:autoScalingGroupName/${Names}
                    - Names: !Join [",arn:*:autoscaling:*:*:autoScalingGroup:*:autoScalingGroupName/", !Ref GroupNames]
                Sid: "AnswerHooks"
              - Action:
                  - "ssm:SendCommand"
                Effect: "Allow"
                Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:document/${ProbeDocument}
                Sid: "RunOnlyTheProbe"
              - Action:
                  - "ssm:SendCommand"
                Condition:
                  StringLike:
                    ssm:resourceTag/aws:autoscaling:groupName: !Ref GroupNames
                Effect: "Allow"
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                Sid: "RunItOnlyOnTheGroups"
              - !If
                - HasClusters
                - Action:
                    - "ecs:ListContainerInstances"
                  Effect: "Allow"
                  Resource: !Ref ClusterArns
                  Sid: "ListHosts"
                - !Ref AWS::NoValue
              - !If
                - HasClusters
                - Action:
                    - "ecs:DescribeContainerInstances"
                    - "ecs:UpdateContainerInstancesState"
                    - "ecs:ListTasks"
                    - "ecs:DescribeTasks"
                  Condition:
                    ArnLike:
                      ecs:cluster: !Ref ClusterArns
                  Effect: "Allow"
                  Resource: "*"
                  Sid: "DrainHosts"
                - !Ref AWS::NoValue
              - Action:
                  - "logs:CreateLogStream"
                  - "logs:PutLogEvents"
                Effect: "Allow"
                Resource: !GetAtt DrainerLogs.Arn
                Sid: "Log"
              - !If
                - HasConfigPath
                - Action:
                    - "ssm:GetParametersByPath"
                  Effect: "Allow"
                  Resource:
                    - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${ConfigPath}
                    - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${ConfigPath}/*
                  Sid: "ReadConfig"
                - !Ref AWS::NoValue
              # End

  ProbeDocument:
    Type: AWS::SSM::Document
    Condition: HasDrainer
    Properties:
      Name: !Sub ${AWS::StackName}-probe
      DocumentType: Command
      UpdateMethod: NewVersion
      Content:
        # Generated from deploy/shared/probe-document.json
        description: "Says whether a worker runs, and may signal it once or stop its unit. Text is in base64; commas part a list, and a dash means none."
        mainSteps:
          - action: "aws:runShellScript"
            inputs:
              runCommand:
                - |
                  #!/bin/sh
                  # shellcheck disable=SC2317,SC2329 # It cannot see that each_text calls the functions that it is given.
                  # Says whether a host's workers still run, and may tell them once to stop. SSM fills in the parameters. Those
                  # with configured text are lists of base64 texts with commas between, or a dash for none.
                  # It prints one verdict and exits 0: to SSM any other status is a failure, and 194 a reboot.
                  pid_files='{{ PidFile }}' names='{{ Process }}' signal='{{ Signal }}' signal_files='{{ SignalPidFile }}'
                  unit_names='{{ Unit }}' job_files='{{ JobFile }}' job_names='{{ JobProcess }}' live='{{ Live }}'
                  markers=${HEADROOM_MARKERS:-/run/headroom} drop_ins=${HEADROOM_DROP_INS:-/run/systemd/system}
                  export LC_ALL=C
                  newline='
                  '

                  verdict() {
                    printf '%s\n' "headroom-probe: $*${warning:+; warning: $warning}"
                    exit 0
                  }

                  # Runs a command on each text of a list. The x keeps a newline at the end from being dropped.
                  each_text() {
                    [ "$1" = - ] && return
                    for encoded in $(echo "$1" | tr , ' '); do
                      text=$(printf %s "$encoded" | base64 -d && echo x) || verdict unknown "the host cannot decode base64"
                      "$2" "${text%x}"
                    done
                  }

                  # True if the process exists and is no zombie. Sets its kin, and ticks, its start in 1/100 s after boot.
                  lives() {
                    status=''
                    { while IFS= read -r line; do status=$line; done <"/proc/$1/stat"; } 2>/dev/null
                    if [ -z "$status" ]; then
                      [ -d "/proc/$1" ] && ! cat "/proc/$1/stat" >/dev/null 2>&1 && [ -d "/proc/$1" ] &&
                        verdict unknown "process $1 cannot be read"
                      return 1
                    fi
                    # The name before these fields may hold anything, brackets too.
                    # shellcheck disable=SC2086
                    set -- ${status##*) }
                    parent=$2 group=$3 session=$4 ticks=${20}
                    # A main thread that has ended shows as a zombie while the others work on.
                    case $1 in Z | X) [ "${18}" -gt 1 ] ;; esac
                  }

                  # True if the file's process lives; sets pid. Sets doubt if the file has no clear meaning.
                  owner_lives() {
                    if [ -L "$1" ] && ! was_seen "$1" test -e "$1"; then doubt="the PID file is a link to nothing"; fi
                    [ -e "$1" ] || return 1
                    pid='' more=''
                    [ -f "$1" ] && read -r pid more <<EOF
                  $(head -c 256 <"$1" | tr '\r\n' '  ' | tr -d '\000\357\273\277')
                  EOF
                    while [ "${pid#0}" != "$pid" ]; do pid=${pid#0}; done
                    case $pid in
                      '' | 1 | *[!0-9]* | ????????*)
                        doubt="the PID file is empty or does not begin with the PID of an application"
                        return 1
                        ;;
                    esac
                    if lives "$pid"; then
                      booted=$(sed -n 's/^btime //p' /proc/stat)
                      written=$(date -r "$1" +%s) || verdict unknown "the PID file's age cannot be read"
                      # A process that started well after the file was written has only inherited the PID.
                      [ $((${booted:-0} + ticks / 100)) -le $((written + 30)) ] && return
                    fi
                    [ -z "$more" ] || doubt="the PID file holds more than one PID"
                    return 1
                  }

                  # True if the command succeeds, or did earlier in this drain for the same subject.
                  was_seen() {
                    digest=$(printf %s "$1" | sha256sum) || verdict unknown "the host has no sha256sum"
                    marker=$markers/seen-${digest%% *}
                    shift
                    "$@" || { [ -d "$marker" ]; return; }
                    [ "$live" = no ] || mkdir -p "$marker" 2>/dev/null
                    return 0
                  }

                  # Runs a command on each file that a path names, as it stands or as a pattern. A star matches hidden files too.
                  # The third argument is the folder reached so far.
                  each_file() {
                    part=${2%%/*}
                    case $part in
                      *[*?[]*)
                        hidden=$part
                        case $part in \**) hidden=.$part ;; esac
                        spaces=$IFS IFS=''
                        # shellcheck disable=SC2086
                        set -- "$1" "$2" "$3$part" "$3"$part "$3"$hidden
                        IFS=$spaces
                        ;;
                      *) set -- "$1" "$2" "$3$part" ;;
                    esac
                    action=$1 rest=$2
                    shift 2
                    for file; do
                      case ${file##*/} in . | ..) [ "${file##*/}" = "${rest%%/*}" ] || continue ;; esac
                      case $rest in
                        */*) [ ! -d "$file/" ] || descend "$action" "$rest" "$file" ;;
                        *) if [ -e "$file" ] || [ -L "$file" ]; then "$action" "$file"; fi ;;
                      esac
                    done
                  }

                  # The shell has no local variables, so the arguments keep those of each_file.
                  descend() {
                    each_file "$1" "${2#*/}" "$3/"
                    action=$1 rest=$2
                  }

                  note_match() { matched=yes; }

                  has_folder() {
                    matched=''
                    each_file note_match "$1/." ''
                    [ "$matched" ]
                  }

                  # Sets doubt if a folder that the path spells out is missing. A pattern may match nothing. systemd removes a service's
                  # folder when the service stops, so one that this drain has seen may go.
                  check_folder() {
                    above='' below=$1
                    while [ "${below#*/}" != "$below" ]; do
                      step=${below%%/*} below=${below#*/}
                      if ! was_seen "$above$step" has_folder "$above$step"; then
                        case $step in *[*?[]*) return ;; esac
                        doubt="the folder of a configured file does not exist, so its path may be mistyped"
                        return
                      fi
                      above=$above$step/
                    done
                  }

                  add_owner() {
                    if owner_lives "$1"; then owners="$owners $pid-$ticks"; fi
                  }

                  # Adds to owners the live processes of the files that a path names.
                  add_owners() {
                    check_folder "$1"
                    each_file add_owner "$1" ''
                  }

                  # True if the process in this folder of /proc goes by the name.
                  is_named() {
                    { comm=$(tr '\n' '\001' <"$1/comm") && words=$(tr '\000\n' '\n\001' <"$1/cmdline"); } 2>/dev/null || return 1
                    comm=${comm%?}
                    [ "$comm" = "$name" ] && return
                    program=${words%%"$newline"*}
                    case $program in "$name" | */"$name") return ;; esac
                    # A program that rewrites its title begins it with its name.
                    case ${program#\[} in "$name "* | "$name:"* | "$name]"* | "$name"-[0-9]*.[0-9]*:*) return ;; esac
                    # The kernel keeps only 15 characters of a name, and an interpreter goes by its script's.
                    if [ ${#comm} -eq 15 ] && [ "${name#"$comm"}" != "$name" ]; then
                      case $(readlink "$1/exe" 2>/dev/null) in */"$name" | */"$name (deleted)") return ;; esac
                    else
                      case ${program##*/} in
                        sh | ash | dash | bash | ksh | zsh | busybox | python* | pypy* | perl* | ruby* | php* | lua*) ;;
                        node | nodejs | deno | bun | java | dotnet | mono | Rscript) ;;
                        *) return 1 ;;
                      esac
                    fi
                    case $words$newline in *"$newline$name$newline"* | *"/$name$newline"*) return ;; esac
                    return 1
                  }

                  # Adds to named each live process of that name, as PID-TICKS:PARENT.
                  add_named() {
                    name=$(printf %s "$1" | tr '\n' '\001')
                    for folder in /proc/[0-9]*; do
                      pid=${folder#/proc/}
                      if [ "$pid" != $$ ] && is_named "$folder" && lives "$pid"; then named="$named $pid-$ticks:$parent"; fi
                    done
                  }

                  # A worker may remove its PID file, or end before its children, with a job still running. So each process
                  # that is signalled leaves a marker, and so does each that descends from one, or is in its group or session.
                  # Sets followed to one that still lives.
                  follow() {
                    kin=' ' followed=''
                    for marker in "$markers"/follow-*-*; do
                      [ -d "$marker" ] || return 0
                      pid=${marker##*/follow-}
                      pid=${pid%-*}
                      if ! lives "$pid"; then
                        kin="$kin$pid "
                      elif [ "$ticks" = "${marker##*-}" ]; then
                        kin="$kin$pid " followed=$pid
                      fi
                    done
                    grew=yes
                    while [ "$grew" ]; do
                      grew=''
                      for folder in /proc/[0-9]*; do
                        pid=${folder#/proc/}
                        case $kin in *" $pid "*) continue ;; esac
                        lives "$pid" || continue
                        case $kin in *" $parent "* | *" $group "* | *" $session "*)
                          mkdir -p "$markers/follow-$pid-$ticks"
                          kin="$kin$pid " followed=$pid grew=yes
                          ;;
                        esac
                      done
                    done
                  }

                  # Sets job if a file is at the path.
                  find_job_file() {
                    check_folder "$1"
                    matched=''
                    each_file note_match "$1" ''
                    [ -z "$matched" ] || job="a job's file exists"
                  }

                  # Ends the probe if a job is running.
                  require_no_job() {
                    job='' named=''
                    each_text "$job_files" find_job_file
                    each_text "$job_names" add_named
                    for one in $named; do job="process ${one%-*}, a job, is running"; done
                    [ -z "$job" ] || verdict busy "$job"
                  }

                  property() {
                    systemctl show -p "$2" -- "$1" 2>/dev/null | sed -n "s/^$2=//p"
                  }

                  # Prints the unit, and every unit that systemd stops along with it.
                  stopped_with() {
                    all=' '
                    while [ $# != 0 ]; do
                      one=$1
                      shift
                      case $all in *" $one "*) continue ;; esac
                      all="$all$one "
                      # systemctl quotes a name that holds a backslash.
                      # shellcheck disable=SC2046
                      set -- "$@" $(systemctl show -p ConsistsOf,BoundBy,RequiredBy,RequisiteOf,PropagatesStopTo -- "$one" 2>/dev/null |
                        sed 's/^[^=]*=//' | unquoted)
                    done
                    printf '%s\n' "$all"
                  }

                  unquoted() {
                    sed 's/"//g; s/\\\\/\\/g'
                  }

                  # Adds to units the unit of this name, or each instance of NAME@*.service, with what it starts and what stops with it.
                  # Adds to scheduled the services that a timer or path starts, and to absent the name, if nothing of it has run.
                  add_units() {
                    sample=$1
                    case $1 in *@\*.service) sample=${1%\*.service}any.service ;; esac
                    case $sample in
                      -* | *[!A-Za-z0-9:_.@\\-]*) verdict unknown "a unit's name is not valid" ;;
                      *.service | *.timer | *.socket | *.path) ;;
                      *) verdict unknown "only a service, timer, socket or path unit can be stopped" ;;
                    esac
                    case $(property "$sample" LoadState) in
                      '') verdict unknown "systemd does not answer" ;;
                      not-found) doubt="systemd has no unit $1" ;;
                    esac
                    running=''
                    for unit in $(property "$1" Id); do
                      if is_active "$unit"; then running=yes; fi
                      started=$(property "$unit" Triggers | unquoted)
                      case $unit in *.timer | *.path) scheduled="$scheduled $started " ;; esac
                      # shellcheck disable=SC2086
                      for one in $(stopped_with "$unit" $started); do
                        case "$units " in *" $one "*) continue ;; esac
                        case $one in *.service | *.timer | *.socket | *.path) units="$units $one" ;; esac
                      done
                    done
                    was_seen "$1" test "$running" || absent="$absent $1"
                  }

                  # True if the unit has a process other than the second argument. Sets member to it.
                  has_member() {
                    members=$(grep -lF "/$1" /proc/[0-9]*/cgroup 2>/dev/null | cut -d / -f 3)
                    for member in $members; do
                      if [ "$member" != "$2" ] && lives "$member"; then return; fi
                    done
                    return 1
                  }

                  # True if the service is itself a job, which ends when that is done: a one-shot, or one that a timer or path started.
                  is_job() {
                    [ "$(property "$1" ActiveState) $(property "$1" Type)" != "activating oneshot" ] || return 0
                    case $scheduled in *" $1 "*) has_member "$1" ;; *) false ;; esac
                  }

                  # True unless the unit has stopped. Sets state.
                  is_active() {
                    state=$(property "$1" ActiveState)
                    [ "$state" ] || verdict unknown "systemd does not answer"
                    [ "$state" != inactive ] && [ "$state" != failed ]
                  }

                  # By default systemd signals every process of a service, those of its jobs too, and kills them after 90 seconds.
                  # A drop-in, which lasts until the next boot, has it signal only the main process, wait, and restart nothing.
                  let_jobs_finish() {
                    services=''
                    for unit; do
                      case $unit in *.service) services="$services $unit" ;; *) continue ;; esac
                      settings='[Service]\nRestart=no\nTimeoutStopSec=infinity\nSendSIGKILL=no\nKillMode=process\n'
                      folder=$drop_ins/$unit.d
                      { mkdir -p "$folder" && printf %b "$settings" >"$folder/$$" && mv "$folder/$$" "$folder/zz-headroom.conf"; } ||
                        verdict unknown "unit $unit was not stopped, as its drop-in cannot be written"
                    done
                    [ -z "$services" ] || systemctl daemon-reload
                    for unit in $services; do
                      [ "$(property "$unit" SendSIGKILL) $(property "$unit" KillMode)" = "no process" ] ||
                        verdict unknown "unit $unit was not stopped, as systemd did not load its drop-in"
                    done
                  } 2>/dev/null

                  # Sets stopping to the units that have yet to be told, and mains to their main processes.
                  find_units_to_stop() {
                    stopping='' mains=''
                    for unit in $units; do
                      { is_active "$unit" && [ "$state" != deactivating ]; } || continue
                      if is_job "$unit"; then
                        [ "$(property "$unit" Restart)" = no ] || stopping="$stopping $unit"
                        continue
                      fi
                      pid=$(property "$unit" MainPID)
                      if [ "${pid:-0}" != 0 ] && lives "$pid"; then
                        [ ! -d "$markers/main-$pid-$ticks" ] || continue
                        mains="$mains $pid-$ticks"
                      fi
                      stopping="$stopping $unit"
                    done
                  }

                  # Sets targets to the processes that have yet to get the signal.
                  find_targets() {
                    owners='' named='' targets=''
                    each_text "$signal_files" add_owners
                    # Without a PID file the signal goes to the named processes, but not to their children, or else to the units.
                    [ "$signal_files" != - ] || each_text "$names" add_named
                    for one in $named; do
                      case $named in *" ${one#*:}-"*) ;; *) owners="$owners ${one%:*}" ;; esac
                    done
                    [ "$signal_files$names" != -- ] || owners=$mains
                    for owner in $owners; do
                      [ -d "$markers/$signal-$owner" ] || targets="$targets $owner"
                    done
                  }

                  # A worker that dies on its signal must get it between two jobs. A second's pause lets it report the last one,
                  # and it is frozen for the final look, so that it cannot begin another.
                  freeze_between_jobs() {
                    require_no_job
                    [ -z "$doubt" ] || verdict unknown "$doubt"
                    sleep 1
                    # Thawing a process would discard a TSTP.
                    [ "$signal" = TSTP ] || frozen=$*
                    for one in $frozen; do kill -s STOP "${one%-*}" 2>/dev/null; done
                    require_no_job
                  }

                  thaw() {
                    for one in $frozen; do kill -s CONT "${one%-*}" 2>/dev/null; done
                    frozen=''
                  }

                  # True if the signal, by name or number, is one that kills, and the process neither catches, ignores nor blocks it.
                  dies_on() {
                    case $2 in
                      HUP | 1) bit=0 ;; INT | 2) bit=1 ;; QUIT | 3) bit=2 ;; KILL | 9) bit=8 ;;
                      USR1 | 10) bit=9 ;; USR2 | 12) bit=11 ;; ALRM | 14) bit=13 ;; TERM | 15) bit=14 ;;
                      *) return 1 ;;
                    esac
                    masks=$(sed -nE 's/^Sig(Cgt|Ign|Blk):.*(....)$/0x\2|/p' "/proc/$1/status" | tr -d '\n')
                    [ $(((${masks}0) >> bit & 1)) = 0 ]
                  }

                  # Leaves a marker if systemd may start the process's service again. A main process that ends with this one is this one
                  # itself, or a script that runs it. Any other may be a daemon that stays, such as cron, so the marker holds its PID.
                  note_restarts() {
                    case "$units " in *" $service "*) return ;; esac
                    case $(property "$service" Restart) in no | '') return ;; esac
                    leader=$(property "$service" MainPID)
                    [ "$leader" != "$1" ] || leader=none
                    if lives "$1" && [ "$parent" = "$leader" ]; then
                      case $(readlink "/proc/$leader/exe") in */sh | */ash | */dash | */bash | */ksh | */zsh | */busybox) leader=none ;; esac
                    fi
                    mkdir -p "$markers/restarts-$service/$leader"
                  }

                  # Leaves the markers from which later probes tell how a process ended, and whether it is a worker that came back.
                  note_told() {
                    read -r uptime _ </proc/uptime
                    [ -f "$markers/since" ] || echo "${uptime%.*}${uptime#*.}" >"$markers/since"
                    read -r since <"$markers/since"
                    [ "${1#*-}" -le "${since:-${1#*-}}" ] || mkdir -p "$markers/back-$1"
                    mkdir -p "$markers/told-$1"
                    service=$(sed -n 's|.*/\([^/]*\.service\)$|\1|p' "/proc/${1%-*}/cgroup" | head -n 1)
                    if [ "$job_files$job_names" = -- ] && dies_on "${1%-*}" "$2"; then
                      mkdir -p "$markers/unhandled-$1"
                      if [ "$service" ] && ! signals_worker && has_member "$service" "${1%-*}"; then mkdir -p "$markers/wrapper-$1"; fi
                    fi
                    [ -z "$service" ] || note_restarts "${1%-*}"
                  } 2>/dev/null

                  # True if the signal goes to a process that the entry names, and not to a unit's main process.
                  signals_worker() {
                    [ "$signal" != none ] && [ "$signal_files$names" != -- ]
                  }

                  # Making a folder is atomic, so of two probes at once only one gets to send.
                  signal_once() {
                    marker=$markers/$signal-$1 pid=${1%-*}
                    if mkdir "$marker" 2>/dev/null; then
                      note_told "$1" "$signal"
                      kill -s "$signal" "$pid" 2>/dev/null || rmdir "$marker"
                    fi
                    [ -d "$marker" ] || ! lives "$pid" || verdict unknown "process $pid could not be signalled"
                  }

                  # With a signal of the entry's own, a running service is only kept from restarting: a stop would send a second signal.
                  # Nor is a unit stopped while that would reach such a service, or one that is itself a job.
                  stop_unit() {
                    is_job "$1" && return
                    main=$(property "$1" MainPID)
                    if [ "${main:-0}" != 0 ] && lives "$main"; then main=$main-$ticks; else main=''; fi
                    if [ "$main" ] && [ "$signal" != none ]; then
                      mkdir -p "$markers/main-$main" 2>/dev/null
                      return
                    fi
                    for other in $(stopped_with "$1"); do
                      is_job "$other" && return
                      signals_worker && has_member "$other" && return
                      case $signal:$(property "$other" MainPID) in none:* | *: | *:0) ;; *) return ;; esac
                    done
                    [ -z "$main" ] || note_told "$main" "$(property "$1" KillSignal)$(property "$1" ExecStop)"
                    systemctl stop --no-block -- "$1" 2>/dev/null || verdict unknown "systemd refuses to stop unit $1"
                  }

                  tell_workers() {
                    targets=''
                    mkdir -p "$markers" 2>/dev/null
                    find_units_to_stop
                    [ "$signal" = none ] || find_targets
                    [ "$targets$stopping" ] || return 0
                    # shellcheck disable=SC2086
                    [ "$job_files$job_names" = -- ] || freeze_between_jobs $targets $mains
                    # shellcheck disable=SC2086
                    let_jobs_finish $stopping
                    # A dispatcher of its own that is only told to rest never ends, so it is not waited for.
                    if [ "$signal_files" = "$pid_files" ] || [ "$signal" = TERM ] || [ "$signal" = INT ] || [ "$signal" = QUIT ]; then
                      for target in $targets; do mkdir -p "$markers/follow-$target" 2>/dev/null; done
                      follow
                    fi
                    for unit in $stopping; do stop_unit "$unit"; done
                    for target in $targets; do signal_once "$target"; done
                    # Time for a worker to die, and for a supervisor to start it again, before the host is judged.
                    sleep 1
                    thaw
                  }

                  # Sets ended to a process that was told to stop and has ended, and warning to what went wrong with the telling.
                  review_markers() {
                    ended='' returns=0 restarting=''
                    for marker in "$markers"/told-*-*; do
                      [ -d "$marker" ] || break
                      one=${marker##*/told-}
                      [ ! -d "$markers/back-$one" ] || returns=$((returns + 1))
                      if ! lives "${one%-*}" || [ "$ticks" != "${one#*-}" ]; then
                        ended=${one%-*}
                        [ ! -d "$markers/unhandled-$one" ] ||
                          warning="process $ended ended on our signal without handling it, which cuts off any job; set job_file or job_process"
                        [ ! -d "$markers/wrapper-$one" ] ||
                          warning="process $ended ended on our signal without passing it on; if its child is the worker, $name_worker"
                      fi
                    done
                    remedy="name its systemd_unit, or signal its supervisor"
                    for marker in "$markers"/restarts-*; do
                      [ -d "$marker" ] || break
                      unit=${marker##*/restarts-}
                      [ ! -d "$marker/$(property "$unit" MainPID | grep . || echo 0)" ] || continue
                      remedy="set systemd_unit: $unit"
                      if [ "$ended" ] && is_active "$unit"; then restarting=$unit; fi
                    done
                    if [ "$returns" != 0 ] || [ "$restarting" ]; then
                      warning="${warning:+$warning; }the worker comes back after our signal (restarts seen: $returns); $remedy"
                    fi
                  }

                  # Ends the probe if the unit is active, or has left a process behind.
                  require_stopped() {
                    if is_active "$1"; then verdict busy "unit $1 is $state"; fi
                    has_member "$1" || return 0
                    signals_worker && verdict busy "process $member, of unit $1, is running"
                    verdict busy "process $member, which unit $1 left behind, is running; if it is a worker, $name_worker"
                  }

                  doubt='' warning='' units='' scheduled='' absent='' frozen=''
                  name_worker='set signal with its process or pid_file'
                  trap thaw EXIT
                  trap 'exit 0' TERM INT HUP
                  { [ -r /proc/self/stat ] && [ -r /proc/1/stat ]; } || verdict unknown "/proc cannot be read, or hides other processes"
                  [ "$signal" = none ] || live=yes

                  each_text "$unit_names" add_units
                  # Stopping a service may remove these folders, so they are noted first.
                  each_text "$pid_files" check_folder
                  each_text "$job_files" check_folder
                  [ "$live" = no ] || tell_workers
                  review_markers

                  owners='' named=''
                  each_text "$pid_files" add_owners
                  for owner in $owners; do verdict busy "process ${owner%-*}, from the PID file, is running"; done
                  each_text "$names" add_named
                  for one in $named; do verdict busy "process ${one%-*}, found by name, is running"; done
                  require_no_job
                  for unit in $units $restarting; do require_stopped "$unit"; done
                  follow
                  [ -z "$followed" ] || verdict busy "process $followed, which was signalled or works for one that was, is running"
                  [ -z "$doubt" ] || verdict unknown "$doubt"
                  [ -z "$absent" ] || verdict idle "no unit$absent was found running${ended:+; process $ended ended on our signal}"
                  [ -z "$ended" ] || verdict idle "process $ended ended on our signal"
                  [ "$signal" = none ] || [ -f "$markers/since" ] || verdict idle "no process was found to signal"
                  verdict idle
              timeoutSeconds: "30"
            name: "probe"
        parameters:
          JobFile:
            allowedPattern: "^[A-Za-z0-9+/=,-]+$"
            default: "-"
            type: "String"
          JobProcess:
            allowedPattern: "^[A-Za-z0-9+/=,-]+$"
            default: "-"
            type: "String"
          Live:
            allowedValues:
              - "no"
              - "yes"
            default: "no"
            type: "String"
          PidFile:
            allowedPattern: "^[A-Za-z0-9+/=,-]+$"
            default: "-"
            type: "String"
          Process:
            allowedPattern: "^[A-Za-z0-9+/=,-]+$"
            default: "-"
            type: "String"
          Signal:
            allowedValues:
              - "none"
              - "TERM"
              - "INT"
              - "HUP"
              - "QUIT"
              - "USR1"
              - "USR2"
              - "TSTP"
              - "WINCH"
              - "ALRM"
            default: "none"
            type: "String"
          SignalPidFile:
            allowedPattern: "^[A-Za-z0-9+/=,-]+$"
            default: "-"
            type: "String"
          Unit:
            allowedPattern: "^[A-Za-z0-9+/=,-]+$"
            default: "-"
            type: "String"
        schemaVersion: "2.2"
        # End

  # Generated from deploy/shared/alarms.json
  FailingServiceAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasScalerAlarms
    Properties:
      AlarmDescription: "The scaler could not read or change this service in three of five minutes. headroom status says why."
      ComparisonOperator: "GreaterThanThreshold"
      DatapointsToAlarm: 3
      EvaluationPeriods: 5
      Metrics:
        - Expression: !Sub "SELECT MAX(\"Failing\") FROM SCHEMA(\"${Namespace}\", \"Cluster\", \"Service\") GROUP BY \"Cluster\", \"Service\" ORDER BY MAX() DESC"
          Id: "each"
          Period: 60
          ReturnData: true
      Threshold: 0
      TreatMissingData: "notBreaching"
      AlarmActions: [!Ref AlarmTopicArn]
      OKActions: [!Ref AlarmTopicArn]

  HeldTasksAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasScalerAlarms
    Properties:
      AlarmDescription: "For two hours, only the scale-in guard has kept some of this service's tasks. headroom check names the remedies."
      ComparisonOperator: "GreaterThanThreshold"
      DatapointsToAlarm: 24
      EvaluationPeriods: 24
      Metrics:
        - Expression: !Sub "SELECT MAX(\"HeldTasks\") FROM SCHEMA(\"${Namespace}\", \"Cluster\", \"Service\") GROUP BY \"Cluster\", \"Service\" ORDER BY MAX() DESC"
          Id: "each"
          Period: 300
          ReturnData: true
      Threshold: 0
      TreatMissingData: "notBreaching"
      AlarmActions: [!Ref AlarmTopicArn]
      OKActions: [!Ref AlarmTopicArn]

  LateAtLimitAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasScalerAlarms
    Properties:
      AlarmDescription: "For ten minutes this service's messages have been late, and a maximum, a cap or a pool allows no more tasks."
      ComparisonOperator: "GreaterThanThreshold"
      DatapointsToAlarm: 10
      EvaluationPeriods: 10
      Metrics:
        - Expression: !Sub "SELECT MAX(\"LateAtLimit\") FROM SCHEMA(\"${Namespace}\", \"Cluster\", \"Service\") GROUP BY \"Cluster\", \"Service\" ORDER BY MAX() DESC"
          Id: "each"
          Period: 60
          ReturnData: true
      Threshold: 0
      TreatMissingData: "notBreaching"
      AlarmActions: [!Ref AlarmTopicArn]
      OKActions: [!Ref AlarmTopicArn]

  LateQueueAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasScalerAlarms
    Properties:
      AlarmDescription: "This queue's messages have been late or failing for five minutes. headroom status says which."
      ComparisonOperator: "GreaterThanThreshold"
      DatapointsToAlarm: 5
      EvaluationPeriods: 5
      Metrics:
        - Expression: !Sub "SELECT MAX(\"Late\") FROM SCHEMA(\"${Namespace}\", \"Cluster\", \"Service\", \"Queue\") GROUP BY \"Cluster\", \"Service\", \"Queue\" ORDER BY MAX() DESC"
          Id: "each"
          Period: 60
          ReturnData: true
      Threshold: 0
      TreatMissingData: "notBreaching"
      AlarmActions: [!Ref AlarmTopicArn]
      OKActions: [!Ref AlarmTopicArn]

  NoTickAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasScalerAlarms
    Properties:
      AlarmDescription: "The scaler has not finished a tick for five minutes, so desired counts stand still."
      ComparisonOperator: "LessThanThreshold"
      Dimensions:
        - Name: "Function"
          Value: "scaler"
      EvaluationPeriods: 5
      MetricName: "Errors"
      Namespace: !Sub "${Namespace}"
      Period: 60
      Statistic: "SampleCount"
      Threshold: 1
      TreatMissingData: "breaching"
      WarmUpConfiguration:
        WarmUpPeriodDurationInMinutes: 15
      AlarmActions: [!Ref AlarmTopicArn]
      OKActions: [!Ref AlarmTopicArn]

  PromiseAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasScalerAlarms
    Properties:
      AlarmDescription: "Messages have waited longer than promised for five minutes. headroom status says where."
      ComparisonOperator: "GreaterThanThreshold"
      Dimensions:
        - Name: "Function"
          Value: "scaler"
      EvaluationPeriods: 5
      MetricName: "PromisesAtRisk"
      Namespace: !Sub "${Namespace}"
      Period: 60
      Statistic: "Maximum"
      Threshold: 0
      TreatMissingData: "notBreaching"
      AlarmActions: [!Ref AlarmTopicArn]
      OKActions: [!Ref AlarmTopicArn]

  ScalerErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasScalerAlarms
    Properties:
      AlarmDescription: "The scaler had errors in three of five minutes. Its log has them at level ERROR."
      ComparisonOperator: "GreaterThanThreshold"
      DatapointsToAlarm: 3
      Dimensions:
        - Name: "Function"
          Value: "scaler"
      EvaluationPeriods: 5
      MetricName: "Errors"
      Namespace: !Sub "${Namespace}"
      Period: 60
      Statistic: "Sum"
      Threshold: 0
      TreatMissingData: "notBreaching"
      AlarmActions: [!Ref AlarmTopicArn]
      OKActions: [!Ref AlarmTopicArn]

  DrainDeadlineAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasDrainerAlarms
    Properties:
      AlarmDescription: "An instance that is not known to be idle is within 15 minutes of its deadline. headroom status shows which."
      ComparisonOperator: "GreaterThanThreshold"
      Dimensions:
        - Name: "Function"
          Value: "drainer"
      EvaluationPeriods: 1
      MetricName: "DrainsNearDeadline"
      Namespace: !Sub "${Namespace}"
      Period: 60
      Statistic: "Maximum"
      Threshold: 0
      TreatMissingData: "notBreaching"
      AlarmActions: [!Ref AlarmTopicArn]
      OKActions: [!Ref AlarmTopicArn]

  DrainerErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasDrainerAlarms
    Properties:
      AlarmDescription: "The drainer had errors in three of five minutes. Its log has them at level ERROR."
      ComparisonOperator: "GreaterThanThreshold"
      DatapointsToAlarm: 3
      Dimensions:
        - Name: "Function"
          Value: "drainer"
      EvaluationPeriods: 5
      MetricName: "Errors"
      Namespace: !Sub "${Namespace}"
      Period: 60
      Statistic: "Sum"
      Threshold: 0
      TreatMissingData: "notBreaching"
      AlarmActions: [!Ref AlarmTopicArn]
      OKActions: [!Ref AlarmTopicArn]

  NoSweepAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasDrainerAlarms
    Properties:
      AlarmDescription: "The drainer has not finished a sweep for five minutes, so hooks are running towards their timeout."
      ComparisonOperator: "LessThanThreshold"
      Dimensions:
        - Name: "Function"
          Value: "drainer"
      EvaluationPeriods: 5
      MetricName: "InstancesWaiting"
      Namespace: !Sub "${Namespace}"
      Period: 60
      Statistic: "SampleCount"
      Threshold: 1
      TreatMissingData: "breaching"
      WarmUpConfiguration:
        WarmUpPeriodDurationInMinutes: 15
      AlarmActions: [!Ref AlarmTopicArn]
      OKActions: [!Ref AlarmTopicArn]
  # End

  # Searches find a service by its metrics, so a new one appears without a deployment.
  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Condition: HasDashboard
    Properties:
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      # Generated from deploy/shared/dashboard.json
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "metric", "width": 24, "height": 6, "properties": {
            "title": "Longest wait, in percent of max_wait (the ten highest)", "region": "${AWS::Region}", "period": 60,
            "annotations": {"horizontal": [{"label": "The promise", "value": 100}]},
            "metrics": [[{"expression": "SORT(SEARCH('{\"${Namespace}\",Cluster,Service} MetricName=\"WaitVsPromise\"', 'Maximum', 60), MAX, DESC, 10)", "id": "found"}]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {
            "title": "Desired tasks or instances (the ten highest)", "region": "${AWS::Region}", "period": 60,
            "metrics": [[{"expression": "SORT(SEARCH('{\"${Namespace}\",Cluster,Service} MetricName=\"DesiredTasks\"', 'Maximum', 60), MAX, DESC, 10)", "id": "found"}]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {
            "title": "Waiting messages (the ten highest)", "region": "${AWS::Region}", "period": 60,
            "metrics": [[{"expression": "SORT(SEARCH('{\"${Namespace}\",Cluster,Service} MetricName=\"WaitingMessages\"', 'Maximum', 60), MAX, DESC, 10)", "id": "found"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Arrivals a second (the ten highest)", "region": "${AWS::Region}", "period": 60,
            "metrics": [[{"expression": "SORT(SEARCH('{\"${Namespace}\",Cluster,Service} MetricName=\"ArrivalRate\"', 'Maximum', 60), MAX, DESC, 10)", "id": "found"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Service time in seconds (the ten highest)", "region": "${AWS::Region}", "period": 60,
            "metrics": [[{"expression": "SORT(SEARCH('{\"${Namespace}\",Cluster,Service} MetricName=\"ServiceTime\"', 'Maximum', 60), MAX, DESC, 10)", "id": "found"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Dry runs: tasks proposed (the ten highest)", "region": "${AWS::Region}", "period": 60,
            "metrics": [[{"expression": "SORT(SEARCH('{\"${Namespace}\",Cluster,Mode,Service} MetricName=\"ProposedTasks\"', 'Maximum', 60), MAX, DESC, 10)", "id": "found"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Errors, and promises at risk", "region": "${AWS::Region}", "period": 60,
            "metrics": [["${Namespace}", "Errors", "Function", "scaler", {"stat": "Sum"}],
                        ["${Namespace}", "Errors", "Function", "drainer", {"stat": "Sum"}],
                        ["${Namespace}", "PromisesAtRisk", "Function", "scaler", {"stat": "Maximum"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Instances draining", "region": "${AWS::Region}", "period": 60,
            "metrics": [["${Namespace}", "InstancesWaiting", "Function", "drainer", {"stat": "Maximum"}],
                        ["${Namespace}", "DrainsNearDeadline", "Function", "drainer", {"stat": "Maximum"}],
                        ["${Namespace}", "DeadlinesReached", "Function", "drainer", {"stat": "Sum"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Longest drain in seconds", "region": "${AWS::Region}", "period": 60,
            "metrics": [["${Namespace}", "LongestWait", "Function", "drainer", {"stat": "Maximum"}]]}},
          {"type": "text", "width": 24, "height": 2, "properties": {
            "markdown": "## One service\nChoose its cluster and its name at the top of the page. A gap is time that the scaler did not see."}},
          {"type": "metric", "width": 12, "height": 6, "properties": {
            "title": "Longest wait, in percent of max_wait", "region": "${AWS::Region}", "period": 60,
            "annotations": {"horizontal": [{"label": "The promise", "value": 100}]},
            "metrics": [["${Namespace}", "WaitVsPromise", "Cluster", "CHOSEN_CLUSTER", "Service", "CHOSEN_SERVICE", {"stat": "Maximum"}]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {
            "title": "Tasks or instances, desired and needed", "region": "${AWS::Region}", "period": 60,
            "metrics": [["${Namespace}", "DesiredTasks", "Cluster", "CHOSEN_CLUSTER", "Service", "CHOSEN_SERVICE", {"stat": "Maximum"}],
                        ["${Namespace}", "NeededTasks", "Cluster", "CHOSEN_CLUSTER", "Service", "CHOSEN_SERVICE", {"stat": "Maximum"}]]}},
          {"type": "metric", "width": 6, "height": 6, "properties": {
            "title": "Late messages a minute", "region": "${AWS::Region}", "period": 60,
            "metrics": [["${Namespace}", "LateMessages", "Cluster", "CHOSEN_CLUSTER", "Service", "CHOSEN_SERVICE", {"stat": "Average"}]]}},
          {"type": "metric", "width": 6, "height": 6, "properties": {
            "title": "Waiting messages", "region": "${AWS::Region}", "period": 60,
            "metrics": [["${Namespace}", "WaitingMessages", "Cluster", "CHOSEN_CLUSTER", "Service", "CHOSEN_SERVICE", {"stat": "Maximum"}]]}},
          {"type": "metric", "width": 6, "height": 6, "properties": {
            "title": "Arrivals a second", "region": "${AWS::Region}", "period": 60,
            "metrics": [["${Namespace}", "ArrivalRate", "Cluster", "CHOSEN_CLUSTER", "Service", "CHOSEN_SERVICE", {"stat": "Maximum"}]]}},
          {"type": "metric", "width": 6, "height": 6, "properties": {
            "title": "Service time in seconds", "region": "${AWS::Region}", "period": 60,
            "metrics": [["${Namespace}", "ServiceTime", "Cluster", "CHOSEN_CLUSTER", "Service", "CHOSEN_SERVICE", {"stat": "Maximum"}]]}}
        ], "variables": [
          {"type": "pattern", "pattern": "CHOSEN_CLUSTER", "id": "cluster", "label": "Cluster", "inputType": "select", "visible": true,
            "search": "{\"${Namespace}\",Cluster,Service} MetricName=\"DesiredTasks\"", "populateFrom": "Cluster", "defaultValue": "__FIRST"},
          {"type": "pattern", "pattern": "CHOSEN_SERVICE", "id": "service", "label": "Service", "inputType": "select", "visible": true,
            "search": "{\"${Namespace}\",Cluster,Service} MetricName=\"DesiredTasks\"", "populateFrom": "Service", "defaultValue": "__FIRST"}
        ]}
      # End

Outputs:
  ScalerLogGroup:
    Condition: HasScaler
    Description: For headroom explain --log-group.
    Value: !Ref ScalerLogs
  ProbeDocument:
    Condition: HasDrainer
    Description: For headroom check --probe-document.
    Value: !Ref ProbeDocument
