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
  # End
