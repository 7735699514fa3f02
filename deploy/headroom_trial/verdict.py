"""What the workers' own log shows, as Markdown for a report. It names no account."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

PROMISED_SHARE = 0.95


@dataclass
class Evidence:
    sent: int
    max_wait_s: float
    begun: list[dict[str, Any]]
    ended: list[dict[str, Any]]
    tasks: int
    most_desired: int
    # The lines of the workers' log, which has the agent's warnings too.
    log: list[str]
    stop_codes: list[str]
    scaler_errors: int


def judge(seen: Evidence) -> tuple[bool, str]:
    first_waits = {event["job"]: event["waited"] for event in reversed(seen.begun)}
    on_time = sum(wait <= seen.max_wait_s for wait in first_waits.values()) / seen.sent
    finished = {(event["job"], event["task"]) for event in seen.ended}
    cut_off = sum((event["job"], event["task"]) not in finished for event in seen.begun)
    passed = on_time >= PROMISED_SHARE and cut_off == 0 and seen.scaler_errors == 0
    rows = {
        "Verdict": "passed" if passed else "FAILED",
        f"Started within {seen.max_wait_s:.0f} s": f"{on_time:.1%} of {seen.sent} messages, where {PROMISED_SHARE:.0%} were promised",
        "Jobs cut off": str(cut_off),
        "Jobs finished after their task was told to leave": str(sum(event["told_to_leave"] for event in seen.ended)),
        "Tasks": f"{seen.tasks} started, and at most {seen.most_desired} were asked for at once",
        "Records of the scaler with an error": str(seen.scaler_errors),
    } | open_questions(seen)
    return passed, "| Question | Answer |\n|---|---|\n" + "".join(f"| {question} | {answer} |\n" for question, answer in rows.items())


def open_questions(seen: Evidence) -> dict[str, str]:
    blocked, not_valid = (sum(reason in line for line in seen.log) for reason in ("DEPLOYMENT_BLOCKED", "TASK_NOT_VALID"))
    failed = sum("cannot set the task's protection" in line or "runs unprotected" in line for line in seen.log)
    stops = Counter(seen.stop_codes)
    by_themselves = stops["EssentialContainerExited"]
    return {
        "Was protection refused as `DEPLOYMENT_BLOCKED`?": f"yes, {blocked} times" if blocked else "no refusal was logged",
        "Could a task be protected as its container started?": (
            f"not always: it was refused as `TASK_NOT_VALID` {not_valid} times" if not_valid
            else f"not observed: protection failed {failed - blocked} times for other reasons" if failed > blocked
            else "no refusal was logged"
        ),
        "Did ECS stop a surplus task once it had dropped its protection?": (
            "not observed" if not stops else f"{stops['ServiceSchedulerInitiated']} were stopped by ECS, and {by_themselves} had to exit by themselves"
        ),
        "Protection without a route to ECS, a draining host, alarms, and the permission for tags": "not part of the trial",
    }  # fmt: skip
