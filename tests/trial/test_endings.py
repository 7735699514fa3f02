"""However the trial ends, it leaves nothing, and it touches nothing else. This needs moto at AWS_ENDPOINT_URL."""

import io
import itertools
import json
import unittest
from contextlib import redirect_stderr, redirect_stdout
from unittest import mock

import boto3
from headroom_trial import main, stacks, verdict
from rehearsal import leave_out_the_build

leave_out_the_build()
cloudformation = boto3.client("cloudformation")
A_QUEUE = json.dumps({"Resources": {"Queue": {"Type": "AWS::SQS::Queue"}}})


def inventory():
    return {
        "stacks": [one["StackName"] for one in cloudformation.describe_stacks()["Stacks"] if one["StackStatus"] != "DELETE_COMPLETE"],
        "queues": boto3.client("sqs").list_queues().get("QueueUrls", []),
        "buckets": [one["Name"] for one in boto3.client("s3").list_buckets()["Buckets"]],
        "logs": [one["logGroupName"] for one in boto3.client("logs").describe_log_groups()["logGroups"]],
    }


def trial(*flags, steps=main.STEPS):
    """No worker runs here, so nothing is waited for."""
    out = io.StringIO()
    with (
        mock.patch("sys.argv", ["trial", "--pace", "0.0001", *flags]),
        mock.patch("sys.stdin", io.StringIO()),
        mock.patch.object(main, "STEPS", steps),
        mock.patch.object(main, "RUSH_S", 4),
        mock.patch.object(main.Watch, "until"),
        mock.patch.object(main.Watch, "look"),
        mock.patch.object(main.Watch, "cap"),
        redirect_stdout(out),
        redirect_stderr(out),
    ):
        return main.main(), out.getvalue()


def raising(error):
    def step(_):
        raise error

    return step


NO_ROLE = "Unable to assume the service linked role. Please verify that the ECS service linked role exists."


def trial_whose_stack_fails(reasons: dict[int, str]) -> tuple[int, str]:
    """Returns how often the workers' stack was created, and the output. `reasons` say which of its changes fail, from 0."""
    outputs, changes = stacks.Stacks.outputs, itertools.count()

    def outputs_or_failure(self: stacks.Stacks) -> dict[str, str]:
        if reason := reasons.get(next(changes)):
            raise stacks.TrialError(f"stack {stacks.WORKERS} failed: {reason}")
        return outputs(self)

    with (
        mock.patch.object(stacks.Stacks, "outputs", outputs_or_failure),
        mock.patch.object(stacks.Stacks, "set_revision", autospec=True, side_effect=stacks.Stacks.set_revision) as set_revision,
    ):
        _, out = trial("--yes", steps=[main.Trial.create_workers])
    return [call.args[1] for call in set_revision.call_args_list].count(0), out


class Endings(unittest.TestCase):
    def setUp(self):
        cloudformation.create_stack(StackName="production", TemplateBody=A_QUEUE)
        self.addCleanup(cloudformation.delete_stack, StackName="production")
        self.before = inventory()

    def test_a_failure_or_an_interrupt_after_any_step_leaves_nothing(self):
        for done in range(len(main.STEPS)):
            error = KeyboardInterrupt() if done % 2 else stacks.TrialError("it broke")
            code, out = trial("--yes", steps=[*main.STEPS[:done], raising(error)])
            self.assertEqual((code, inventory()), (1, self.before), out)
            self.assertIn("was interrupted" if done % 2 else "has failed: it broke", out)

    def test_a_second_run_cleans_up_after_a_killed_first(self):
        for flags in (["--clean"], []):
            with mock.patch.object(main, "clean_up"):
                trial("--yes", steps=main.STEPS[:2])
            self.assertEqual(len(inventory()["stacks"]), 3)
            _, out = trial("--yes", *flags, steps=main.STEPS[:2])
            self.assertEqual((inventory(), "has failed" in out), (self.before, False), out)

    def test_only_a_missing_service_linked_role_is_tried_again(self) -> None:
        cases = [
            ({0: f"Cluster: {NO_ROLE}"}, 2, False),
            ({1: f"Service: {NO_ROLE}"}, 2, False),
            (dict.fromkeys(range(9), f"Cluster: {NO_ROLE}"), 3, True),
            ({0: "Vpc: The maximum number of VPCs has been reached."}, 1, True),
        ]
        for reasons, tries, fails in cases:
            created, out = trial_whose_stack_fails(reasons)
            self.assertEqual((created, "has failed" in out, inventory()), (tries, fails, self.before), out)

    def test_a_strangers_stack_of_the_same_name_is_left_alone(self):
        cloudformation.create_stack(StackName=stacks.WORKERS, TemplateBody=A_QUEUE)
        self.addCleanup(cloudformation.delete_stack, StackName=stacks.WORKERS)
        before = inventory()
        code, out = trial("--yes")
        self.assertEqual((code, inventory(), "no trial made" in out), (1, before, True))

    def test_nothing_is_made_without_consent(self):
        code, out = trial()
        self.assertEqual((code, inventory(), "pass --yes" in out), (1, self.before, True))

    def test_a_job_that_was_cut_off_and_done_again_fails_the_verdict(self):
        begun = [{"job": "a", "task": "one", "waited": 1}, {"job": "a", "task": "two", "waited": 700}]
        ended = [{"job": "a", "task": "two", "told_to_leave": False}]
        passed, table = verdict.judge(verdict.Evidence(1, 60, begun, ended, 2, 2, [], [], 0))
        self.assertEqual((passed, "| Jobs cut off | 1 |" in table, "100.0% of 1" in table), (False, True, True))


if __name__ == "__main__":
    unittest.main()
