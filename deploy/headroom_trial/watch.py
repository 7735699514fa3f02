"""What the queue, the service, the scaler and the workers do, printed as it changes."""

import json
import time
from collections.abc import Callable
from typing import Any

import boto3

from .stacks import SCALER, SERVICE, WORKERS, TrialError

# A line may reach CloudWatch Logs this long after a later one.
LOG_DELAY_MS = 60_000


class Log:
    def __init__(self, group: str) -> None:
        self.logs, self.group = boto3.client("logs"), group
        self.since_ms = 0
        self.by_id: dict[str, tuple[int, str]] = {}

    def read(self) -> None:
        pages = self.logs.get_paginator("filter_log_events").paginate(logGroupName=self.group, startTime=self.since_ms)
        for event in (event for page in pages for event in page["events"]):
            self.by_id[event["eventId"]] = (event["timestamp"], event["message"])
            self.since_ms = max(self.since_ms, event["timestamp"] - LOG_DELAY_MS)

    def lines(self) -> list[str]:
        return [line for _, line in sorted(self.by_id.values())]

    def objects_with(self, key: str) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.lines() if line.startswith("{") and f'"{key}"' in line]


class Watch:
    def __init__(self, queue_url: str, poll_s: float) -> None:
        self.sqs, self.ecs = boto3.client("sqs"), boto3.client("ecs")
        self.queue_url, self.poll_s = queue_url, poll_s
        self.workers, self.scaler = Log(f"/{WORKERS}/workers"), Log(f"/aws/lambda/{SCALER}-scaler")
        self.sent = self.desired = self.most_desired = 0
        self.began, self.last_line = time.monotonic(), ""

    def send(self, seconds: float) -> None:
        self.sqs.send_message(QueueUrl=self.queue_url, MessageBody=str(seconds))
        self.sent += 1

    def cap(self, tasks: int) -> None:
        """As `headroom cap` does."""
        arn = self.ecs.describe_services(cluster=WORKERS, services=[SERVICE])["services"][0]["serviceArn"]
        until = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 3600))
        self.ecs.tag_resource(resourceArn=arn, tags=[{"key": "headroom:cap", "value": f"{tasks} until {until}"}])

    def events(self, kind: str) -> list[dict[str, Any]]:
        return [event for event in self.workers.objects_with("trial") if event["trial"] == kind]

    def records(self) -> list[dict[str, Any]]:
        return self.scaler.objects_with("headroom_record")

    def jobs(self, kind: str) -> set[str]:
        return {event["job"] for event in self.events(kind)}

    def look(self) -> None:
        self.workers.read()
        self.scaler.read()
        counts = self.sqs.get_queue_attributes(QueueUrl=self.queue_url, AttributeNames=["ApproximateNumberOfMessages"])
        service = self.ecs.describe_services(cluster=WORKERS, services=[SERVICE])["services"][0]
        self.desired = service["desiredCount"]
        self.most_desired = max(self.most_desired, self.desired)
        reason = next((record["message"].split(": ", 1)[-1] for record in reversed(self.records())), "")
        waiting = counts["Attributes"]["ApproximateNumberOfMessages"]
        line = f"{waiting:>4} waiting  {service['runningCount']:>2} of {self.desired:<2} tasks  {reason}"
        if line != self.last_line:
            minutes, seconds = divmod(round(time.monotonic() - self.began), 60)
            print(f"  {minutes:2}:{seconds:02} {line}", flush=True)
        self.last_line = line

    def until(self, what: str, has_happened: Callable[[], object], limit_s: float) -> None:
        end = time.monotonic() + limit_s
        self.look()
        while not has_happened():
            if time.monotonic() > end:
                logs = "\n".join(line[:300] for line in self.workers.lines()[-5:] + self.scaler.lines()[-2:])
                raise TrialError(f"waited {limit_s:.0f} s in vain for {what}. The logs end with:\n{logs}")
            time.sleep(self.poll_s)
            self.look()

    def stop_codes(self) -> list[str]:
        """Why ECS says that each stopped task ended."""
        arns = self.ecs.list_tasks(cluster=WORKERS, serviceName=SERVICE, desiredStatus="STOPPED")["taskArns"]
        tasks = self.ecs.describe_tasks(cluster=WORKERS, tasks=arns)["tasks"] if arns else []
        return [task["stopCode"] for task in tasks if "stopCode" in task]
