"""The trial's two stacks. Only a stack that carries the trial's tag is ever changed or deleted."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import boto3
from botocore.exceptions import ClientError

WORKERS, SCALER = "headroom-trial", "headroom-trial-scaler"
SERVICE = "work"
# Not "headroom:trial": a stack's tags reach its service, where the scaler would take that for a mistyped command.
TAG = {"Key": "headroom-trial", "Value": "true"}
LONGEST_CHANGE_S = 1800


class TrialError(Exception):
    """The trial cannot go on. The message says why."""


class Stacks:
    def __init__(self, poll_s: float) -> None:
        self.cloudformation, self.poll_s = boto3.client("cloudformation"), poll_s

    def find(self, name: str) -> dict[str, Any] | None:
        try:
            stack: dict[str, Any] = self.cloudformation.describe_stacks(StackName=name)["Stacks"][0]
        except ClientError as error:
            if "does not exist" in str(error):
                return None
            raise
        return None if stack["StackStatus"] == "DELETE_COMPLETE" else stack

    def left_over(self) -> list[str]:
        found = {name: stack for name in (SCALER, WORKERS) if (stack := self.find(name))}
        for name, stack in found.items():
            if not self.is_ours(stack):
                raise TrialError(f"a stack {name} exists that no trial made; use another account or region")
        return list(found)

    def is_ours(self, stack: dict[str, Any]) -> bool:
        if stack["StackStatus"] == "REVIEW_IN_PROGRESS":
            # SAM was stopped between making a change set and running it, so only the change set has the tag.
            changes = self.cloudformation.list_change_sets(StackName=stack["StackId"])["Summaries"]
            described = (self.cloudformation.describe_change_set(ChangeSetName=one["ChangeSetId"]) for one in changes)
            return any(TAG in one.get("Tags", []) for one in described)
        return TAG in stack.get("Tags", [])

    def set_revision(self, revision: int) -> None:
        """Revision 0 creates the workers' stack. This does not wait."""
        change = self.cloudformation.update_stack if revision else self.cloudformation.create_stack
        change(
            StackName=WORKERS,
            TemplateBody=(Path(__file__).parent / "stack.yaml").read_text(encoding="utf-8"),
            Parameters=[{"ParameterKey": "Revision", "ParameterValue": str(revision)}],
            Capabilities=["CAPABILITY_IAM"],
            Tags=[TAG],
        )

    def settled(self, name: str) -> dict[str, Any] | None:
        end = time.monotonic() + LONGEST_CHANGE_S
        while (stack := self.find(name)) and stack["StackStatus"].endswith("_IN_PROGRESS"):
            if time.monotonic() > end:
                raise TrialError(f"stack {name} is still {stack['StackStatus']} after half an hour")
            time.sleep(self.poll_s)
        return stack

    def outputs(self) -> dict[str, str]:
        """Those of the workers' stack, once its change has succeeded."""
        stack = self.settled(WORKERS)
        if not stack or stack["StackStatus"] not in ("CREATE_COMPLETE", "UPDATE_COMPLETE"):
            raise TrialError(f"stack {WORKERS} failed: {self.first_failure(WORKERS)}")
        return {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}

    def first_failure(self, name: str) -> str:
        events = self.cloudformation.describe_stack_events(StackName=name)["StackEvents"]
        failed = [event for event in events if event["ResourceStatus"].endswith("_FAILED")]
        return f"{failed[-1]['LogicalResourceId']}: {failed[-1].get('ResourceStatusReason')}" if failed else "no reason is given"

    def delete_all(self) -> None:
        """The scaler goes first, since it would start tasks again. A failure there does not spare the workers."""
        failures = []
        for name in self.left_over():
            try:
                self.delete(name)
            except (TrialError, ClientError) as error:
                failures.append(str(error))
        if failures:
            raise TrialError("; ".join(failures))
        delete_task_definitions()

    def delete(self, name: str) -> None:
        stack = self.find(name)
        # A stack can be deleted while it is being created, but not while it is being updated.
        if stack and stack["StackStatus"] == "UPDATE_IN_PROGRESS":
            with suppress(ClientError):  # It may have just ended.
                self.cloudformation.cancel_update_stack(StackName=name)
        if stack and stack["StackStatus"].startswith("UPDATE"):
            self.settled(name)
        if name == WORKERS:
            self.empty_bucket()
        self.cloudformation.delete_stack(StackName=name)
        if self.settled(name):
            raise TrialError(f"stack {name} could not be deleted: {self.first_failure(name)}")

    def empty_bucket(self) -> None:
        s3 = boto3.resource("s3")
        for resource in self.cloudformation.describe_stack_resources(StackName=WORKERS)["StackResources"]:
            exists = resource["ResourceStatus"] not in ("CREATE_FAILED", "DELETE_COMPLETE") and resource.get("PhysicalResourceId")
            if exists and resource["LogicalResourceId"] == "Bucket":
                with suppress(s3.meta.client.exceptions.NoSuchBucket):
                    s3.Bucket(resource["PhysicalResourceId"]).objects.all().delete()


def delete_task_definitions() -> None:
    """CloudFormation only deregisters them."""
    ecs, family = boto3.client("ecs"), f"{WORKERS}-worker"
    for arn in ecs.list_task_definitions(familyPrefix=family, status="INACTIVE")["taskDefinitionArns"]:
        if f"/{family}:" in arn:
            ecs.delete_task_definitions(taskDefinitions=[arn])
