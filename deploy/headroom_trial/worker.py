"""The toy worker. A message is the seconds that its job sleeps. On SIGTERM it finishes its job and exits."""

import json
import os
import signal
import time
import uuid

import boto3

TASK = uuid.uuid4().hex[:8]


def note(event: str, **fields: object) -> None:
    line = {"trial": event, "task": TASK, "revision": os.environ["REVISION"], "at": time.time(), **fields}
    print(json.dumps(line), flush=True)


def main() -> None:
    sqs, queue = boto3.client("sqs"), os.environ["QUEUE_URL"]
    signals: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    note("start")
    while not signals:
        answer = sqs.receive_message(QueueUrl=queue, WaitTimeSeconds=2, AttributeNames=["SentTimestamp"])
        for message in answer.get("Messages", []):
            job, seconds = message["MessageId"], float(message["Body"])
            note("begin", job=job, seconds=seconds, waited=time.time() - int(message["Attributes"]["SentTimestamp"]) / 1000)
            time.sleep(seconds)
            sqs.delete_message(QueueUrl=queue, ReceiptHandle=message["ReceiptHandle"])
            note("end", job=job, told_to_leave=bool(signals))
    note("exit")


if __name__ == "__main__":
    main()
