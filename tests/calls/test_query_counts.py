"""What one cycle costs the database. A change here shows in `make bench`."""

from django.db import connection
from django.test.utils import CaptureQueriesContext

from toolhub.calls.models import Call
from toolhub.worker import runner


def cost(step):
    """Queries and commits. Inside a test's transaction, a commit is a savepoint's release."""
    with CaptureQueriesContext(connection) as captured:
        step()
    verbs = [query["sql"].split()[0] for query in captured]
    return len(verbs) - verbs.count("SAVEPOINT") - verbs.count("RELEASE"), verbs.count("RELEASE")


def test_a_cycle_takes_a_fixed_number_of_queries_and_commits(hub):
    hub.apply([{"name": "refunds", "tools": ["refund"], "effect": "ask"}])
    agent, reviewer = hub.api(hub.agent), hub.api(hub.reviewer)
    hub.run(hub.submit("lookup"))  # The policy and each definition are read once in a process.
    hub.submit()

    def post(client, path, **body):
        assert client.post(f"/api/v1{path}", body, "application/json").status_code in (200, 201)

    costs = {}
    for tool in "refund", "lookup":
        body = {"tool": tool, "arguments": {"order_id": "A-2"}}
        steps = [cost(lambda body=body: post(agent, "/calls", **body))]
        call = Call.objects.latest("id")
        if call.status == "pending":
            path, body = (
                f"/calls/{call.id}/decisions",
                {"decision": "approve", "digest": call.digest},
            )
            steps.append(cost(lambda path=path, body=body: post(reviewer, path, **body)))
        steps.append(cost(lambda call=call: runner.run(call.id, hub.worker)))
        steps.append(cost(lambda call=call: agent.get(f"/api/v1/calls/{call.id}")))
        costs[tool] = steps
        assert hub.get(call).status == "succeeded"

    assert costs == {
        "refund": [(6, 1), (7, 1), (11, 2), (4, 0)],
        "lookup": [(6, 1), (10, 2), (3, 0)],
    }


def test_pending_calls_are_counted_only_for_a_call_that_needs_approval(hub):
    def counts(tool):
        with CaptureQueriesContext(connection) as captured:
            hub.submit(tool)
        return any("COUNT(" in query["sql"] for query in captured)

    hub.submit("lookup")  # The process now knows which policy is in force.

    assert (counts("lookup"), counts("refund")) == (False, True)
