"""The promises, checked for each call against what its clients were told and the ledger."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import permutations

from benchmarks.chaos.clients import UNFINISHED
from benchmarks.chaos.plan import (
    LOOK,
    MAX_CONCURRENCY,
    OUTSIDER,
    SPEND,
    TEAM_AGENT,
    CallPage,
    approvals_needed,
    resource_of,
)

ENDINGS = {"succeeded": "returned", "failed": "raised"}
RESULTS_LOST = "results lost by a process that was not killed"
EXCUSED_SECONDS = 60
"""A kill excuses a lost result only this near to its run. In a long trial, ids are used again."""


@dataclass
class Case:
    story: CallPage
    stored: list[dict]
    """The calls that Toolhub has under the story's label in the end. There should be one."""
    runs: list[dict]
    kills: dict[int, list[float]] = field(repr=False)
    """By the id of a process or a session, when it was killed."""
    company: list[list[dict]]
    """For each of its runs, the runs of the same tool that were going on when it began."""
    of_its_account: list[tuple[CallPage, dict]]
    """The runs of the other calls that name the same account, each with its story."""

    @property
    def call(self):
        return self.stored[0]


def is_lost(case):
    ids = {call["id"] for call in case.story.told}
    return bool(ids) and ids != {call["id"] for call in case.stored}


def is_stuck(case):
    return case.call["status"] in (*UNFINISHED, "expired")


def lost_a_decision(case):
    kept = {(one["reviewer"], one["decision"]) for one in case.call["decisions"]}
    return any((vote.reviewer, vote.decision) not in kept for vote in _acknowledged(case))


def ran_without_approval(case):
    """Whether a fact could stand in for an approval is left to `ran_without_its_fact`."""
    story = case.story
    was_stopped = any(vote.decision == "reject" for vote in _acknowledged(case)) or any(
        call["status"] in ("denied", "rejected", "cancelled") and not call["attempt"]
        for call in [*story.told, *case.stored]
    )
    return any(
        was_stopped
        or run["amount"] != story.arguments["amount"]
        or not (story.tool == SPEND or is_approved(story, run))
        for run in case.runs
    )


def is_approved(story, run):
    """Return whether enough approvals were sent before the run began, and were not refused."""
    approvals = [one for one in story.votes if one.decision == "approve" and one.fate != "refused"]
    in_time = {one.reviewer for one in approvals if one.sent_at < run["at"]}
    return len(in_time) >= approvals_needed(run["amount"])


def ran_without_its_fact(case):
    looks = [
        run["last_seen"]
        for story, run in case.of_its_account
        if (story.tool, story.agent, run["ending"]) == (LOOK, case.story.agent, "returned")
    ]
    return any(all(at > run["at"] for at in looks) for run in _runs_on_a_fact(case))


def ran_on_a_stale_fact(case):
    """An account is looked at once, so its fact covers only the first call that spends from it.

    The ledger may show runs that start together in either order. Of those, one must be approved.
    """
    return bool(_runs_on_a_fact(case)) and any(
        story.tool == SPEND and (run["at"] < case.story.sent_at or not is_approved(story, run))
        for story, run in case.of_its_account
    )


def _runs_on_a_fact(case):
    story = case.story
    return [run for run in case.runs if story.tool == SPEND and not is_approved(story, run)]


def left_its_team(case):
    deciders = {one["reviewer"] for call in case.stored for one in call["decisions"]}
    return case.story.agent == TEAM_AGENT and (bool(case.story.leaks) or OUTSIDER in deciders)


def ran_twice(case):
    return case.story.tool not in ("idempotent", LOOK) and len(case.runs) > 1


def ran_unrecorded(case):
    return len(case.runs) > sum(call["attempt"] for call in case.stored)


def shared_a_resource(case):
    mine = resource_of(case.story.arguments["amount"])
    return case.story.tool == "previewed" and any(
        resource_of(run["amount"]) == mine for others in case.company for run in others
    )


def ran_past_the_limit(case):
    return case.story.tool == "limited" and any(
        len(others) >= MAX_CONCURRENCY for others in case.company
    )


def ran_beside_itself(case):
    """A read-only tool keeps no place, so it is tried again as soon as its lease has expired."""
    return case.story.tool != LOOK and any(
        run in case.runs for others in case.company for run in others
    )


def hides_a_doubt(case):
    """An outcome must be that of a run which the ledger saw to its end, or be `unknown`."""
    call = case.call
    if call["status"] in ENDINGS:
        token = call["error"]["message"] if call["error"] else call["result"]
        endings = [run["ending"] for run in case.runs if run["token"] == token]
        return endings != [ENDINGS[call["status"]]]
    if call["status"] == "cancelled":
        return not case.story.is_cancelled
    return bool(case.runs) and call["status"] not in ("unknown", *UNFINISHED)


def lost_a_result(case):
    """Only a kill excuses `unknown` for a run that came to its end."""
    if case.call["status"] != "unknown" or len(case.runs) != case.call["attempt"]:
        return False
    last = case.runs[-1]
    kills = [at for name in ("pid", "session") for at in case.kills.get(last[name], ())]
    return bool(last["ending"]) and all(
        abs(at - last["last_seen"]) > EXCUSED_SECONDS for at in kills
    )


def went_back_on_its_word(case):
    def outcome(call):
        return call["status"], call["result"], call["error"]

    final = [call for call in case.story.told if call["status"] not in ("unknown", *UNFINISHED)]
    return any(outcome(call) != outcome(case.call) for call in final)


def _acknowledged(case):
    return [vote for vote in case.story.votes if vote.fate == "acknowledged"]


# By name: the check, and whether it needs a stored call to look at.
CHECKS = {
    "accepted calls lost, or stored twice": (is_lost, False),
    "calls stuck": (is_stuck, True),
    "acknowledged decisions lost": (lost_a_decision, True),
    "runs without approval": (ran_without_approval, False),
    "runs on a missing fact": (ran_without_its_fact, False),
    "runs on a stale fact": (ran_on_a_stale_fact, False),
    "calls seen or decided outside their team": (left_its_team, False),
    "second runs of a tool that is not idempotent": (ran_twice, False),
    "runs that are not on the record": (ran_unrecorded, False),
    "runs that overlap on one resource": (shared_a_resource, False),
    "runs beyond max_concurrency": (ran_past_the_limit, False),
    "attempts of one call that overlap": (ran_beside_itself, False),
    "outcomes in doubt that are not unknown": (hides_a_doubt, True),
    RESULTS_LOST: (lost_a_result, True),
    "outcomes changed after a client was told": (went_back_on_its_word, True),
}


def _company(stories, runs):
    """By label, a `Case.company`. A run that was cut short counts until the ledger last saw it."""
    found, going_on = defaultdict(list), defaultdict(list)
    pairs = [(story, run) for story in stories for run in runs.get(story.label, [])]
    for story, run in sorted(pairs, key=lambda pair: pair[1]["at"]):
        others = [one for one in going_on[story.tool] if one["last_seen"] > run["at"]]
        found[story.label].append(others)
        going_on[story.tool] = [*others, run]
    return found


def _neighbours(stories, runs):
    """By label, a `Case.of_its_account`."""
    accounts, found = defaultdict(list), defaultdict(list)
    for story in stories:
        if account := story.arguments.get("account"):
            accounts[account].append(story)
    for together in accounts.values():
        for story, other in permutations(together, 2):
            found[story.label] += [(other, run) for run in runs.get(other.label, [])]
    return found


def judge(stories, calls, runs, kills):
    """For each check, the cases that fail it. `kills` has pairs of a process's id and a time."""
    stored, times = defaultdict(list), defaultdict(list)
    for call in calls:
        stored[call["label"]].append(call)
    for pid, at in kills:
        times[pid].append(at)
    company, neighbours = _company(stories, runs), _neighbours(stories, runs)
    cases = [
        Case(
            one,
            stored[one.label],
            runs.get(one.label, []),
            times,
            company[one.label],
            neighbours[one.label],
        )
        for one in stories
    ]
    return {
        name: [case for case in cases if (case.stored or not needs_call) and fails(case)]
        for name, (fails, needs_call) in CHECKS.items()
    }
