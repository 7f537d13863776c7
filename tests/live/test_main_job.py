def test_a_call_runs_once_after_approval_and_not_before(stack):
    call = stack.submit("change", {"label": "approved"})
    assert stack.submit("look", {"label": "later"}, wait=60)["status"] == "succeeded"
    assert (stack.get(call)["status"], stack.ledger("approved")) == ("pending", 0)

    done = stack.decide(call, wait=60)

    assert (done["status"], done["result"]) == ("succeeded", "noted approved")
    assert stack.ledger("approved") == 1
    assert "intact" in stack.cli("audit", "verify").stdout
