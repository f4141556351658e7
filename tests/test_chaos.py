"""A short chaos run is clean, and one on a damaged copy of the product is not."""

import json
import os
import shutil
from pathlib import Path

import pytest

import agenttrace
from tests import warm
from tests.fleet import AGENTTRACE
from tests.programs import small_disk


def chaos(folder, *arguments, **variables):
    done = warm.capture(
        [*AGENTTRACE, "chaos", "--json", *map(str, arguments)],
        env=os.environ | {"TMPDIR": str(folder), **variables},
        cwd=folder,
        text=True,
    )
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def test_a_short_chaos_run_is_clean(tmp_path):
    code, report = chaos(tmp_path, "--seed", 7, "--faults", 40)
    assert (code, report["violations"]) == (0, [])
    assert sum(report["faults"].values()) == 40
    assert report["faults"]["kill-database"]
    # On a busy machine, every kill of such a short run may meet an idle slot.
    aimed = "--only", "kill-after-effect", "--faults", 6
    assert report["interruptions"] or chaos(tmp_path, *aimed)[1]["interruptions"]
    assert report["batched"]
    assert report["begun_in_turn"]
    assert report["carried_runs"]
    assert all(report[name] for name in ("steps", "suspensions", "children", "ticks", "undos"))
    assert report["repairs"] == report["refreshes"] == report["runs"]
    assert report["archived"] == report["runs"] + report["ticks"]
    assert list(tmp_path.iterdir()) == []


def test_failovers_lag_and_partitions_cost_nothing(tmp_path):
    faults = ("lag-and-lose", "freeze-primary", "partition-primary", "partition-sentinels")
    code, report = chaos(tmp_path, "--faults", 4, *(f"--only={name}" for name in faults))
    assert (code, report["violations"], report["failovers"] >= 4) == (0, [], True)
    assert "2 to 8 replicas" in chaos(tmp_path, "--replicas", 1)[1]["error"]


def test_a_full_disk_a_torn_log_and_racing_operators_cost_nothing(tmp_path):
    faults = [f"--only={name}" for name in ("fill-disk", "tear-log", "race-operators")]
    with small_disk(tmp_path / "disk", megabytes=64) as disk:
        code, report = chaos(tmp_path, "--disk", disk, "--faults", 9, *faults)
        assert (code, report["violations"], list(disk.iterdir())) == (0, [], [])
    assert len(report["faults"]) == 3
    assert report["raced_orders"]
    assert "must be a file system" in chaos(tmp_path, "--disk", tmp_path)[1]["error"]


@pytest.mark.parametrize(
    ("file", "safeguard", "damage", "fault", "signs"),
    [
        (
            "graph/machine/change.py",
            "task.lease == lease.id",
            "True",
            "freeze-past-lease",
            {"late_result", "audit", "repeated_effect", "overlap", "failed_run"},
        ),
        (
            "workers/recovery/rulings.py",
            "_probe(job)\n",
            "Answer.ABSENT, ''\n",
            "kill-after-effect",
            {"repeated_effect"},
        ),
        (
            "workers/recovery/rulings.py",
            "wants_probe(job.claim)",
            "False",
            "kill-after-effect",
            {"needed_operator"},
        ),
        (
            "tools/steps/running.py",
            'await self._write("begun", ',
            "dict(",
            "kill-after-effect",
            {"repeated_effect"},
        ),
        (
            "graph/database/replicas.py",
            "if self.wait_for else self._send",
            "if False else self._send",
            "partition-primary",
            {"repeated_effect"},
        ),
        (
            "graph/store/undo/undoing.py",
            "task.has_acted and task.spec.undo",
            "task.spec.undo",
            "kill-after-effect",
            {"undo_without_effect"},
        ),
    ],
    ids=[
        "no fence check",
        "a probe that never looks",
        "no probe",
        "no begun mark",
        "no wait for a replica",
        "a blind undo",
    ],
)
@pytest.mark.timeout(900)
def test_chaos_notices_a_missing_safeguard(tmp_path, file, safeguard, damage, fault, signs):
    copy = shutil.copytree(Path(agenttrace.__file__).parent, tmp_path / "source" / "agenttrace")
    text = (copy / file).read_text()
    assert text.count(safeguard) == 1
    (copy / file).write_text(text.replace(safeguard, damage))
    faults = 60 if fault == "freeze-past-lease" else 12
    # A run stops at its first violation, which may be another consequence of the same damage.
    seen = set()
    for seed in range(1, 7):
        options = "--only", fault, "--faults", faults, "--seed", seed
        code, report = chaos(tmp_path, *options, PYTHONPATH=str(copy.parent))
        seen |= {violation["kind"] for violation in report.get("violations", ())}
        if signs & seen:
            break
    assert (code, bool(signs & seen)) == (1, True), (seen, report)


def test_an_unknown_fault_is_refused(tmp_path):
    code, answer = chaos(tmp_path, "--only", "kill-everything")
    assert code == 2
    assert "kill-database" in answer["error"]
