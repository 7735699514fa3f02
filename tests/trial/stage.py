"""Tells the rehearsal what the trial has set up in moto, and ships the logs there as AWS would.

For each line of input, a list of [log group, line] as JSON, it prints the stacks' parameters and outputs.
"""

import json
import sys
import time

import boto3

cloudformation, logs = boto3.client("cloudformation"), boto3.client("logs")
streams = set()
for request in sys.stdin:
    for group, line in json.loads(request):
        try:
            if group not in streams:
                logs.create_log_stream(logGroupName=group, logStreamName="all")
                streams.add(group)
            logs.put_log_events(logGroupName=group, logStreamName="all", logEvents=[{"timestamp": int(time.time() * 1000), "message": line}])
        except logs.exceptions.ResourceNotFoundException:
            pass  # The trial is cleaning up.
    state = {}
    for stack in cloudformation.describe_stacks()["Stacks"]:
        if stack["StackStatus"] != "DELETE_COMPLETE":
            state |= {one["ParameterKey"]: one["ParameterValue"] for one in stack.get("Parameters", [])}
            state |= {one["OutputKey"]: one["OutputValue"] for one in stack.get("Outputs", [])}
    print(json.dumps(state), flush=True)
