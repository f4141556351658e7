"""Tasks that only wait, the addresses of signals, and typed parameters."""

import http.client
from urllib.parse import urlsplit

import pytest

from agenttrace import PlanError, Refused
from tests.fleet import finish, lines, outcomes, reason, states, until


def post(url, body=b"", **headers):
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.netloc)
    try:
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request("POST", f"{address.path}?{address.query}", body, named)
        return connection.getresponse().status
    finally:
        connection.close()


def test_a_timer_holds_no_worker_and_ends_after_its_time(fleet, tmp_path):
    run = fleet.start(
        tmp_path,
        {"id": "long", "wait": "1h"},
        {"id": "short", "wait": 1},
        {"id": "none", "wait": 0},
    )
    until(lambda: states(run) == {"long": "suspended", "short": "verified", "none": "verified"})
    first, last = run.task("short").attempts
    assert (last.started - first.started).total_seconds() >= 1
    assert (run.status().state, run.task("long").reason) == ("running", "sleeps for 1h at 'wait'")


def test_an_answer_is_the_result_and_one_that_its_check_rejects_is_asked_for_again(fleet, tmp_path):
    question = {"text": "How many?", "schema": {"type": "integer"}}
    check = {"result": {"minimum": 2}}
    run = fleet.start(tmp_path, {"id": "count", "ask": question, "verify": check, "retries": 1})
    assert finish(run).attention[0].next == [f"agenttrace answer {run.id} count answer JSON"]
    with pytest.raises(Refused, match="is not of type 'integer'"):
        run.answer("count", "answer", "two")
    run.answer("count", "answer", 1)
    assert finish(run).state == "blocked"
    fleet.cli("answer", run.id, "count", "answer", "2")
    assert (finish(run).state, run.result()) == ("succeeded", 2)
    assert outcomes(run, "count") == ["suspended", "rejected", "suspended", "succeeded"]


def test_a_signal_that_comes_early_or_late_is_the_result(fleet, tmp_path):
    run = fleet.start(
        tmp_path,
        {"id": "first", "wait": {"signal": "one"}},
        {"id": "second", "needs": "first", "wait": {"signal": "two"}},
    )
    until(lambda: states(run)["first"] == "suspended")
    run.signal("two", {"early": True})
    run.signal("one")
    assert finish(run).state == "succeeded"
    assert (run.result("first"), run.result("second")) == (None, {"early": True})


@pytest.mark.parametrize("wait", [{"wait": "1h"}, {"wait": {"signal": "go"}}, {"ask": "Go?"}])
def test_a_deadline_ends_a_wait_and_a_retry_begins_it_anew(fleet, tmp_path, wait):
    run = fleet.start(tmp_path, {"id": "a", "deadline": "500ms", **wait})
    for rounds in (1, 2):
        until(lambda: run.status().state == "failed")
        assert "its deadline of 0.5s has passed" in reason(run)
        assert len(run.task("a").attempts) == rounds
        run.retry("a")


def test_an_agents_task_that_nobody_claims_in_time_fails(fleet, tmp_path):
    run = fleet.start(tmp_path, {"id": "a", "agent": "Do it", "claim_within": "200ms"})
    assert reason(run) == "no agent claimed it within 0.2s"
    assert run.why("a").decisions[0].kind == "fail"


def test_an_address_sends_one_run_one_signal_and_does_nothing_else(fleet, tmp_path):
    waits = [
        {"id": f"w{n}", "wait": {"signal": "done"}, "needs": [f"w{n - 1}"] * bool(n)}
        for n in range(4)
    ]
    command = {"id": "tell", "run": "echo $AGENTTRACE_SIGNAL_URL_DONE > url", "signal_urls": "done"}
    run = fleet.start(tmp_path, command, {"id": "tool", "tool": "give_address"}, *waits)
    other = fleet.start(tmp_path, waits[0])
    until(lambda: states(run)["tool"] == states(run)["tell"] == "verified")
    [url] = lines(tmp_path / "url")
    assert url == run.result("tool") == fleet.cli("signal", run.id, "done", "--url").stdout.strip()

    def parts(address):
        return address.rsplit(".", 3)

    for place, part in (
        (1, parts(other.signal_url("done"))[1]),
        (2, parts(run.signal_url("x"))[2]),
    ):
        assert post(".".join([*parts(url)[:place], part, *parts(url)[place + 1 :]])) == 404
    assert post(url.replace("/default.", "/nobody.")) == post(url[:-1]) == 404
    assert "nobody" not in fleet.store.tenants()
    token = url.rpartition("/")[2]
    assert (
        post(
            f"{fleet.home.api_url.read_text()}/api/v1/runs/{run.id}/cancel",
            Authorization=f"Bearer {token}",
        )
        == 401
    )
    assert post(url, b"{broken", Content_Type="application/json") == 400
    assert post(url, b"x" * ((1 << 20) + 1)) == 413

    for _ in range(2):
        assert post(url, b'{"ok": true}', Idempotency_Key="first") == 204
    assert [post(url, body) for body in (b"1234e56", b"", "\ufeff3".encode())] == [204] * 3
    assert finish(run).state == "succeeded"
    assert [run.result(f"w{n}") for n in range(4)] == [{"ok": True}, "1234e56", None, 3]
    assert (post(url), states(other)) == (409, {"w0": "suspended"})


def test_an_address_leads_to_the_run_that_has_taken_its_own_over(fleet, tmp_path):
    tasks = [
        {"id": "a", "tool": "give_address"},
        {"id": "w", "needs": "a", "wait": {"signal": "done"}},
    ]
    old = fleet.start(tmp_path, *tasks)
    until(lambda: states(old)["w"] == "suspended")
    old.pause()
    new = fleet.client().start({"tasks": tasks}, from_run=old.id)
    assert post(old.result("a"), b"ok") == 204
    assert (finish(new).state, new.result("w")) == ("succeeded", "ok")


def test_a_tool_gets_typed_parameters_and_a_command_their_text(fleet, tmp_path):
    plan = tmp_path / "plan.yaml"
    plan.write_text("""
        params:
          plain: 1.10
          version: {default: 1.10}
          count: {type: integer, description: how many}
          share: {type: number, default: 1.10}
          loud: {type: boolean, default: no}
          names: {type: array, default: [a, 2]}
        tasks:
          - {id: tool, tool: give_params}
          - {id: command, run: env | grep _PARAM_ | sort | cut -d= -f2 > seen}
    """)
    run = fleet.client().run(fleet.json("run", plan, "--param", "count= 03")["id"])
    assert run.result("tool") == {
        "plain": ["str", "1.10"],
        "version": ["str", "1.10"],
        "count": ["int", 3],
        "share": ["float", 1.1],
        "loud": ["bool", False],
        "names": ["list", ["a", 2]],
    }
    assert lines(tmp_path / "seen") == ["3", "false", '["a", 2]', "1.10", "1.10", "1.10"]
    refusal = fleet.cli("run", plan, "--param", "count=3.5", expect=2).stderr
    assert "the parameter 'count' (how many) must be a whole number, not '3.5'" in refusal
    given = fleet.client().start(plan, params={"count": 1, "names": [], "loud": True})
    assert (finish(given).params["loud"], given.result("tool")["names"]) == ("true", ["list", []])
    with pytest.raises(PlanError, match="'plain' must be text"):
        fleet.client().start(plan, params={"count": 1, "plain": []})
