AWSTemplateFormatVersion: "2010-09-09"
Description: headroom's alarms for the services of one owner, beside the stack of template.yaml.

# The generated part comes from deploy/shared. After a change there, run: UPDATE=1 cargo test generated

Parameters:
  Owner:
    Type: String
    AllowedPattern: ^[A-Za-z0-9_-]{1,64}$
    Description: As the key owner of its services has it.
  AlarmTopicArn:
    Type: String
    Description: The SNS topic that this owner's alarms go to.
  Namespace:
    Type: String
    Default: Headroom
    Description: That of the scaler's stack.

Resources:
  # Generated from deploy/shared/alarms.json, for an owner
  OwnerFailingServiceAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub "${Owner}: The scaler could not read or change this service in three of five minutes. headroom status says why."
      ComparisonOperator: "GreaterThanThreshold"
      DatapointsToAlarm: 3
      EvaluationPeriods: 5
      Metrics:
        - Expression: !Sub "SELECT MAX(\"Failing\") FROM SCHEMA(\"${Namespace}\", \"Cluster\", \"Service\", \"Owner\") WHERE \"Owner\" = '${Owner}' GROUP BY \"Cluster\", \"Service\" ORDER BY MAX() DESC"
          Id: "each"
          Period: 60
          ReturnData: true
      Threshold: 0
      TreatMissingData: "notBreaching"
      AlarmActions: [!Ref AlarmTopicArn]
      OKActions: [!Ref AlarmTopicArn]

  OwnerHeldTasksAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub "${Owner}: For two hours, only the scale-in guard has kept some of this service's tasks. headroom check names the remedies."
      ComparisonOperator: "GreaterThanThreshold"
      DatapointsToAlarm: 24
      EvaluationPeriods: 24
      Metrics:
        - Expression: !Sub "SELECT MAX(\"HeldTasks\") FROM SCHEMA(\"${Namespace}\", \"Cluster\", \"Service\", \"Owner\") WHERE \"Owner\" = '${Owner}' GROUP BY \"Cluster\", \"Service\" ORDER BY MAX() DESC"
          Id: "each"
          Period: 300
          ReturnData: true
      Threshold: 0
      TreatMissingData: "notBreaching"
      AlarmActions: [!Ref AlarmTopicArn]
      OKActions: [!Ref AlarmTopicArn]

  OwnerLateAtLimitAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub "${Owner}: For ten minutes this service's messages have been late, and a maximum, a cap or a pool allows no more tasks."
      ComparisonOperator: "GreaterThanThreshold"
      DatapointsToAlarm: 10
      EvaluationPeriods: 10
      Metrics:
        - Expression: !Sub "SELECT MAX(\"LateAtLimit\") FROM SCHEMA(\"${Namespace}\", \"Cluster\", \"Service\", \"Owner\") WHERE \"Owner\" = '${Owner}' GROUP BY \"Cluster\", \"Service\" ORDER BY MAX() DESC"
          Id: "each"
          Period: 60
          ReturnData: true
      Threshold: 0
      TreatMissingData: "notBreaching"
      AlarmActions: [!Ref AlarmTopicArn]
      OKActions: [!Ref AlarmTopicArn]

  OwnerLateQueueAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub "${Owner}: This queue's messages have been late or failing for five minutes. headroom status says which."
      ComparisonOperator: "GreaterThanThreshold"
      DatapointsToAlarm: 5
      EvaluationPeriods: 5
      Metrics:
        - Expression: !Sub "SELECT MAX(\"Late\") FROM SCHEMA(\"${Namespace}\", \"Cluster\", \"Service\", \"Queue\", \"Owner\") WHERE \"Owner\" = '${Owner}' GROUP BY \"Cluster\", \"Service\", \"Queue\" ORDER BY MAX() DESC"
          Id: "each"
          Period: 60
          ReturnData: true
      Threshold: 0
      TreatMissingData: "notBreaching"
      AlarmActions: [!Ref AlarmTopicArn]
      OKActions: [!Ref AlarmTopicArn]
  # End
