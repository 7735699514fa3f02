"""A Celery application. Run as a program, it sends COUNT jobs of SECONDS each, due after DELAY."""

import os
import sys
import time
import uuid

from celery import Celery

app = Celery("shop", broker=os.environ["BROKER_URL"])
app.conf.update(task_default_queue="jobs", worker_concurrency=2)


def note(line: str) -> None:
    with open(os.environ["JOBS"], "a", encoding="utf-8") as jobs:
        print(line, file=jobs)


@app.task(name="work")
def work(job: str, seconds: float) -> None:
    note(f"begin {job}")
    time.sleep(seconds)
    note(f"end {job}")


if __name__ == "__main__":
    count, length, delay = map(float, sys.argv[1:])
    for number in range(int(count)):
        name = str(uuid.uuid4())
        work.apply_async((name, length), countdown=delay or None, priority=number % 10)
        print(name)
