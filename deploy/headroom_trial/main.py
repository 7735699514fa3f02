"""The steps of the trial, and the clean-up that follows however they end."""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import boto3
from botocore.exceptions import BotoCoreError, ClientError

from .stacks import SCALER, SERVICE, TAG, WORKERS, Stacks, TrialError
from .verdict import Evidence, judge
from .watch import Watch

PROJECT = Path(__file__).resolve().parents[2]
AGENT = PROJECT / "target/lambda/headroom-agent/bootstrap"
TOOLS = ["sam", "cargo", "cargo-lambda"]
# With an environment of its own, SAM takes nothing from a samconfig.toml for your real deployment.
SAM_ENVIRONMENT = ["--config-env", "headroom-trial"]
MOST_TASKS, MAX_WAIT_S, POLL_S, PATIENCE_S = 8, 180, 5, 900
# The rush is work for five tasks. A long job outlasts ECS's stop timeout of 30 s several times.
RUSH_S, SHORT_JOB_S, RUSH_LOAD = 300, 10, 5
LONG_JOB_S, LONG_JOBS = 240, 3
CLUSTER_TRIES, NEW_ROLE_S = 3, 30
ENDINGS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]

PLAN = """This trial creates two CloudFormation stacks in account {account}, region {region}:

  {workers:22} a queue, a bucket, a small VPC, and up to {tasks} Fargate tasks of a toy worker under headroom-agent
  {scaler:22} the scaler from template.yaml, which may change only that service

It first builds the programs, which takes about 20 minutes on two cores. It then runs for about half an hour, and costs
less than $0.25 at list prices. It deletes both stacks at the end, also after a failure or Ctrl-C.
"""


class Trial:
    watch: Watch
    outputs: dict[str, str]

    def __init__(self, stacks: Stacks, region: str, pace: float) -> None:
        self.stacks, self.region, self.pace = stacks, region, pace
        self.passed = False

    def build(self) -> None:
        """Building the scaler and the agent"""
        build_programs()

    def create_workers(self) -> None:
        """Creating the queue and the workers"""
        for tries in range(1, CLUSTER_TRIES + 1):
            try:
                self.create_workers_once()
                return
            except TrialError as error:
                # An account's first cluster makes ECS create its role, and fails if IAM does not show that role in time.
                if tries == CLUSTER_TRIES or not re.search("service.linked role", str(error), re.IGNORECASE):
                    raise
            print("ECS's service-linked role is not ready yet, as is usual for an account's first cluster. Trying again.", flush=True)
            self.stacks.delete_all()
            time.sleep(NEW_ROLE_S * self.pace)

    def create_workers_once(self) -> None:
        self.stacks.set_revision(0)
        self.outputs = self.stacks.outputs()
        programs = {"headroom-agent": AGENT, "worker.py": Path(__file__).parent / "worker.py"}
        for name, path in programs.items():
            boto3.client("s3").upload_file(str(path), self.outputs["Bucket"], f"programs/{name}")
        self.watch = Watch(self.outputs["QueueUrl"], POLL_S * self.pace)
        self.stacks.set_revision(1)
        try:
            self.stacks.outputs()
        except TrialError as error:
            self.watch.workers.read()
            raise TrialError("\n".join([f"{error}. The workers' log ends with:", *self.watch.workers.lines()[-10:]])) from error

    def deploy_scaler(self) -> None:
        """Deploying the scaler"""
        queue = self.outputs["QueueArn"]
        _, partition, _, _, account, _ = queue.split(":")
        ecs = f"arn:{partition}:ecs:{self.region}:{account}"
        entry = {"cluster": WORKERS, "service": SERVICE, "queue": queue, "concurrency": 1, "min_tasks": 1, "max_tasks": MOST_TASKS}
        parameters = {
            "Config": json.dumps({"services": [entry | {"max_wait": MAX_WAIT_S * self.pace}]}),
            "ClusterArns": f"{ecs}:cluster/{WORKERS}",
            "ServiceArns": f"{ecs}:service/{WORKERS}/{SERVICE}",
            "QueueArns": queue,
            "Namespace": "HeadroomTrial",
            "LogRetentionDays": "1",
        }
        # SAM takes a quoted value with its own quotes escaped, as JSON writes a string.
        overrides = [f"{name}={json.dumps(value)}" for name, value in parameters.items()]
        run(
            "sam", "deploy", *SAM_ENVIRONMENT, "--stack-name", SCALER, "--region", self.region,
            "--s3-bucket", self.outputs["Bucket"], "--tags", f"{TAG['Key']}={TAG['Value']}", "--capabilities", "CAPABILITY_IAM",
            "--no-confirm-changeset", "--parameter-overrides", *overrides,
        )  # fmt: skip
        self.watch.until("the first worker and the first tick", lambda: self.watch.events("start") and self.watch.records(), PATIENCE_S)

    def rush(self) -> None:
        """Sending a rush"""
        began, gap_s = time.monotonic(), SHORT_JOB_S * self.pace / RUSH_LOAD
        for number in range(RUSH_S * RUSH_LOAD // SHORT_JOB_S):
            time.sleep(max(0, began + number * gap_s - time.monotonic()))
            self.watch.send(SHORT_JOB_S * self.pace)
            if number % 3 == 0:
                self.watch.look()

    def scale_in(self) -> None:
        """Scaling in during long jobs"""
        self.send_long_jobs()
        # A cap makes sure that the count falls while they run, and that some of their tasks are among the surplus.
        self.watch.cap(1)
        self.watch.until("a scale-in", lambda: self.watch.desired == 1, PATIENCE_S)
        self.watch.until("the long jobs to end", self.are_all_done, PATIENCE_S)
        self.watch.cap(MOST_TASKS)

    def roll_out(self) -> None:
        """Rolling out a new revision during long jobs"""
        self.send_long_jobs()
        self.stacks.set_revision(2)
        self.watch.until("a new task", lambda: any(event["revision"] == "2" for event in self.watch.events("start")), PATIENCE_S)
        self.watch.until("the long jobs to end", self.are_all_done, PATIENCE_S)
        self.stacks.outputs()

    def judge(self) -> None:
        """The verdict, which you can paste into a report"""
        watch = self.watch
        watch.look()
        evidence = Evidence(
            sent=watch.sent,
            max_wait_s=MAX_WAIT_S * self.pace,
            begun=watch.events("begin"),
            ended=watch.events("end"),
            tasks=len(watch.events("start")),
            most_desired=watch.most_desired,
            log=watch.workers.lines(),
            stop_codes=watch.stop_codes(),
            scaler_errors=sum(bool(record["errors"]) for record in watch.records()),
        )
        self.passed, table = judge(evidence)
        print(f"\n{table}", flush=True)

    def send_long_jobs(self) -> None:
        for _ in range(LONG_JOBS):
            self.watch.send(LONG_JOB_S * self.pace)
        self.watch.until("every job to begin", lambda: len(self.watch.jobs("begin")) == self.watch.sent, PATIENCE_S)

    def are_all_done(self) -> bool:
        """Or should be by now. A job that was cut off never ends, and is for the verdict to count."""
        ended, now = self.watch.jobs("end"), time.time()
        return all(event["job"] in ended or now > event["at"] + event["seconds"] + 60 for event in self.watch.events("begin"))


STEPS = [Trial.build, Trial.create_workers, Trial.deploy_scaler, Trial.rush, Trial.scale_in, Trial.roll_out, Trial.judge]


def run(*command: str) -> None:
    if subprocess.run(command, cwd=PROJECT, check=False).returncode:
        raise TrialError(f"{' '.join(command[:2])} failed")


def require_tools() -> None:
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        raise TrialError(f"{' and '.join(missing)} must be on the PATH; the README says how to install the tools")


def build_programs() -> None:
    """Builds both functions and the agent. The agent follows SAM's choice of profile, so that they share compiled crates."""
    profile = [] if os.environ.get("SAM_BUILD_MODE") == "debug" else ["--release"]
    run("sam", "build", *SAM_ENVIRONMENT)
    run("cargo", "lambda", "build", *profile, "--bin", "headroom-agent", "--lambda-dir", str(AGENT.parents[1]))


def ask(stacks: Stacks, region: str, options: argparse.Namespace) -> bool:
    account = boto3.client("sts").get_caller_identity()["Account"]
    if not options.clean:
        print(PLAN.format(account=account, region=region, workers=WORKERS, scaler=SCALER, tasks=MOST_TASKS))
    if left := stacks.left_over():
        print(f"Another trial has made {' and '.join(left)}, which will be deleted first.")
    if not options.yes and not sys.stdin.isatty():
        raise TrialError("there is no terminal to ask at; pass --yes")
    return bool(options.yes) or input("Go ahead? [y/N] ").strip().lower() in ("y", "yes")


def play(trial: Trial) -> None:
    try:
        trial.stacks.delete_all()
        for number, step in enumerate(STEPS, 1):
            print(f"{number}. {step.__doc__}", flush=True)
            step(trial)
    except (TrialError, BotoCoreError, ClientError, OSError) as error:
        print(f"The trial has failed: {error}", file=sys.stderr, flush=True)
    except KeyboardInterrupt:
        print("The trial was interrupted.", file=sys.stderr, flush=True)
    finally:
        clean_up(trial.stacks)


def clean_up(stacks: Stacks) -> None:
    # Tasks that were left behind would cost money, so a second Ctrl-C does not end this.
    for number in ENDINGS:
        signal.signal(number, signal.SIG_IGN)
    # Nor does a terminal or a pipe that has gone.
    with suppress(OSError):
        print("Deleting all that the trial made. That takes a few minutes.", flush=True)
    try:
        stacks.delete_all()
    except (TrialError, BotoCoreError, ClientError) as error:
        raise TrialError(f"{error}. Something may still be running: run deploy/trial --clean") from error
    print("Nothing is left.")


def main() -> int:
    parser = argparse.ArgumentParser(description="Tries headroom in your own AWS account, and deletes all that it made.")
    parser.add_argument("--yes", action="store_true", help="do not ask first")
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--build", action="store_true", help="only build the programs, which needs no account")
    only.add_argument("--clean", action="store_true", help="only delete what a killed trial has left")
    parser.add_argument("--pace", type=float, default=1.0, help="a factor on the lengths of the jobs, the rush and the promise")
    options = parser.parse_args()
    if not 0 < options.pace <= 1:
        parser.error("--pace must be above 0, and at most 1")
    for number in ENDINGS:
        signal.signal(number, signal.default_int_handler)
    # boto3 does not read the variable that the other tools prefer.
    if "AWS_REGION" in os.environ:
        os.environ["AWS_DEFAULT_REGION"] = os.environ["AWS_REGION"]
    try:
        if not options.clean:
            require_tools()
        if options.build:
            build_programs()
            return 0
        stacks = Stacks(POLL_S * options.pace)
        trial = Trial(stacks, stacks.cloudformation.meta.region_name, options.pace)
        if not ask(stacks, trial.region, options):
            return 1
        if options.clean:
            clean_up(stacks)
        else:
            play(trial)
    except (TrialError, BotoCoreError, ClientError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 1
    return 0 if options.clean or trial.passed else 1
