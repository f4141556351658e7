"""A file pattern means the same in every field, and follows links."""

import os

import pytest

from tests.fleet import finish, lines, outcomes, states

NOT_UTF8 = os.fsdecode(b"caf\xe9")


def write(folder, *names, text="first"):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_a_matched_folder_stands_for_its_files_in_every_field(fleet, tmp_path):
    write(tmp_path, "pk/a/tests/deep/t.py", "pk/a/dist/a.whl", "pk/a/src/a.py")
    edit = {"run": "echo lax > pk/a/tests/deep/t.py", "protect": "pk/*/tests"}
    checks = [{"file": "pk/*/dist"}, {"file": "pk/*/dist", "contains": "first"}]
    build = {"run": "true", "inputs": "pk/*/src", "outputs": "pk/*/dist", "verify": checks}
    run = fleet.start(tmp_path, {"id": "edit", **edit}, {"id": "build", **build})
    assert "pk/a/tests/deep/t.py was changed" in finish(run).attention[0].reason
    assert [file.path for file in run.artifacts("build")] == ["pk/a/dist/a.whl"]
    write(tmp_path, "pk/a/src/a.py", text="second")
    assert run.refresh(dry_run=True).stale == ["build"]


@pytest.mark.parametrize("pattern", ["src", "src/**", "src/**/*.py", "*/linked"])
def test_edits_under_a_linked_folder_are_seen_and_a_loop_of_links_ends(fleet, tmp_path, pattern):
    write(tmp_path, "elsewhere/inner/a.py", "work/src/b.py")
    (work := tmp_path / "work").joinpath("src/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/inner/back").symlink_to(work / "src")
    (work / "src/up").symlink_to("..")
    (work / "src/nowhere").symlink_to("absent")
    run = fleet.start(work, {"id": "reads", "run": "true", "inputs": pattern})
    assert finish(run).state == "succeeded"
    edit = {"id": "edits", "run": "echo second > src/linked/inner/a.py", "protect": pattern}
    assert "linked/inner/a.py was changed" in finish(fleet.start(work, edit)).attention[0].reason
    assert run.refresh(dry_run=True).stale == ["reads"]


def test_a_name_that_is_not_utf8_is_a_name_like_any_other(fleet, tmp_path):
    write(tmp_path, f"in/{NOT_UTF8}", f"kept/{NOT_UTF8}")
    copy = {"run": "mkdir -p out; cp in/* out", "inputs": "in", "outputs": "out"}
    run = fleet.start(
        tmp_path,
        {"id": "copy", **copy, "verify": {"file": "out/*", "contains": "first"}},
        {"id": "edit", "run": "rm kept/*", "protect": "kept"},
        {"id": "raise", "tool": "complain_of", "args": {"folder": "in"}},
    )
    reasons = [item.reason for item in finish(run).attention]
    assert ["caf\\udce9" in reason for reason in reasons] == [True, True]
    assert run.artifact("copy", "out/caf\\udce9") == b"first"
    write(tmp_path, f"in/{NOT_UTF8}", text="first, and second")
    assert "caf\\udce9 was changed" in fleet.cli("refresh", run.id, "--dry-run").stdout
    run.refresh(timeout=60)
    assert (states(run)["copy"], outcomes(run, "copy")) == ("verified", ["succeeded"] * 2)


def test_a_pattern_that_matches_nothing_is_a_warning_wherever_people_look(fleet, tmp_path):
    (plan := tmp_path / "plan.yaml").write_text(
        "defaults: {effect: none, protect: 'tset/**'}\n"
        "tasks:\n"
        "  - {id: a, run: touch made, inputs: [plan.yaml, 'scr/*']}\n"
        "  - {id: b, run: 'true', needs: a, inputs: made}\n"
    )
    for command in ("validate", "run"):
        said = fleet.cli(command, plan).stdout
        assert said.count("No file matches") == 2
        assert "'tset/**' under `protect`" in said
        assert "'scr/*' under `inputs`" in said
    run = fleet.start(tmp_path, {"id": "a", "agent": "x", "protect": "tset"})
    assert "'tset' under `protect`" in run.claim("one").warnings[0]
    assert "'tset' under `protect`" in run.brief().text


def test_a_pattern_with_too_many_alternatives_fails_its_task_by_name(fleet, tmp_path):
    run = fleet.start(tmp_path, {"id": "a", "run": "echo >> ran", "inputs": "{1..99999999}"})
    assert "over 1000 alternatives" in finish(run).attention[0].reason
    assert lines(tmp_path / "ran") == []
