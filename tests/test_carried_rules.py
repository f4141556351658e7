"""The rules of carried files, without a fleet: trees, patterns, layers and the cache."""

import dataclasses
import errno
import hashlib
import io
import os
from pathlib import Path
from unittest import mock

import pytest

from agenttrace import PlanError, Refused
from agenttrace.errors import TooLarge
from agenttrace.graph.files import digests
from agenttrace.graph.files.boundaries import Reach
from agenttrace.graph.machine.layers import Clash, Giver, combine
from agenttrace.graph.store.carried.selections import selections_of
from agenttrace.plan.document import Document
from agenttrace.plan.models import Task
from agenttrace.plan.validation import validate_plan
from agenttrace.system.selecting import TreeSource, select, selected
from agenttrace.system.settings import Settings
from agenttrace.system.tree_folders import Folder, lay_out
from agenttrace.views.files import FOLDER, MAX_BYTES, Entry, checked_tree
from agenttrace.workers.carried.cache import Cache
from agenttrace.workers.executor import carrying
from tests.modes import bound_by_modes


def file(text, mode=0o644):
    return Entry("file", f"sha256:{hashlib.sha256(text.encode()).hexdigest()}", len(text), mode)


def link(target):
    return Entry("link", target=target)


ONE, TWO, THREE = file("1"), file("2"), file("3")


@pytest.mark.parametrize(
    ("tree", "cause"),
    [
        ({"../a": ONE}, "no plain path"),
        ({"/a": ONE}, "no plain path"),
        ({"a/../../b": ONE}, "no plain path"),
        ({"a//b": ONE}, "no plain path"),
        ({"": ONE}, "no plain path"),
        ({"a\0": ONE}, "no plain path"),
        ({"x" * 256: ONE}, "too long"),
        ({"a": link("/etc")}, "may leave the folder"),
        ({"a": link("..")}, "may leave the folder"),
        ({"a": link("")}, "may leave the folder"),
        ({"d/a": link("../../x")}, "may leave the folder"),
        ({"here": link("."), "up": link("here/..")}, "'up' cannot be carried"),
        ({"d": FOLDER, "a": link("d"), "a/b": ONE}, "'a' is a link"),
        ({"a": ONE, "a/b/c": ONE}, "'a' is a file"),
        ({"a": Entry("file", "sha256:../../other/blob", 1)}, "lacks its `blob`"),
        ({"a": dataclasses.replace(ONE, size=-1)}, "lacks its `blob`"),
        ({"a": file("1", 0o4755)}, "mode"),
    ],
)
def test_a_tree_that_could_reach_beyond_its_folder_is_refused(tree, cause):
    with pytest.raises(Refused, match=cause):
        checked_tree(tree)


def test_a_tree_over_the_limit_is_refused_by_its_sizes_alone():
    with pytest.raises(TooLarge, match="4 GB"):
        checked_tree({"a": dataclasses.replace(ONE, size=MAX_BYTES), "b": ONE})


def test_a_folder_comes_back_with_its_modes_links_and_empty_folders(tmp_path):
    texts = {entry.blob: text for text in "12" for entry in [file(text)]}
    tree = {"bin/run": file("1", 0o755), "private": file("2", 0o600), "empty": FOLDER}
    tree |= {"bin/up": link("../private"), "nowhere": link("gone"), "self": link(".")}
    tree = checked_tree(tree | {"locked": Entry("folder", mode=0o555), "locked/a": ONE})
    lay_out(tmp_path, tree, lambda _, entry, target: target.write(texts[entry.blob].encode()))
    folder = Folder(tmp_path)
    assert folder.read(folder.everything()) == (tree, {})
    assert (tmp_path / "bin/up").read_text() == "2"


def test_what_leads_out_is_named_and_an_absolute_link_that_stays_is_made_relative(tmp_path):
    (root := tmp_path / "root/d").mkdir(parents=True)
    (tmp_path / "private").write_text("x")
    for name, target in {"out": "../../private", "top": tmp_path, "in": root.parent / "f"}.items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe")
    (root / os.fsdecode(b"\xff")).touch()
    folder = Folder(root.parent)
    tree, troubles = folder.read(folder.everything())
    assert (tree.keys(), tree["d/in"]) == ({"d", "d/in"}, link("../f"))
    assert {path: why.split()[-1] for path, why in troubles.items()} == {
        "d/out": "folder",
        "d/top": "folder",
        "d/pipe": "link",
        "d/\udcff": "UTF-8",
    }
    with pytest.raises(NotADirectoryError):
        folder.open("d/top/private")


def test_changes_are_not_written_through_a_link_that_is_there(tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "a").write_text("kept")
    (root := tmp_path / "root").mkdir()
    (root / "d").symlink_to(outside)
    lay_out(root, {"d": FOLDER, "d/a": ONE}, lambda *given: given[2].write(b"1"))
    assert [(folder / "a").read_text() for folder in (outside, root / "d")] == ["kept", "1"]


def test_changes_reach_into_read_only_folders_and_leave_them_so(tmp_path):
    locked, after = Entry("folder", mode=0o555), Entry("folder", mode=0o500)
    tree = {"same": locked, "same/old": ONE, "other": locked, "gone": locked, "gone/a": ONE}
    changes = {"same/old": None, "same/new": ONE, "other": after, "other/new": ONE, "top": ONE}
    changes |= {"gone": link("top"), "gone/a": None}
    with bound_by_modes():
        for step in (tree, changes):
            lay_out(tmp_path, step, lambda *given: given[2].write(b"1"))
            tmp_path.chmod(0o555)
    folder = Folder(tmp_path)
    assert folder.read(folder.everything())[0] == {p: e for p, e in (tree | changes).items() if e}


def selections(patterns, cwd=None):
    return selections_of([Task(id="t", run="true", inputs=patterns, cwd=cwd)], "inputs")


@pytest.fixture
def project(tmp_path):
    names = "a.py .hidden [id].txt i.txt src/b.py src/c.log src/deep/d.py src/__pycache__/b.pyc"
    for name in [*names.split(), ".git/HEAD", "lib/e.py"]:
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "src/empty").mkdir()
    (tmp_path / "src/lib").symlink_to("../lib")
    (tmp_path / "src/deep/up").symlink_to("..")
    return tmp_path


@pytest.mark.parametrize(
    ("patterns", "cwd"),
    [
        (["."], None),
        (["src"], None),
        (["*"], None),
        (["**/*.py"], None),
        (["src/**", "!**/*.log", "!src/deep"], None),
        (["{a,src/b}.py", "?.txt"], None),
        (["[id].txt"], None),
        ([".git/HEAD", "src/lib/*.py"], None),
        (["*.py", "../a.py", "lib", "!deep"], "src"),
    ],
)
def test_a_pattern_carries_the_files_that_it_names_in_a_shared_folder(project, patterns, cwd):
    start, folder = project / (cwd or ""), Folder(project)
    shared = digests.find(start, patterns, Reach(Path("/no-home")))
    tree = folder.read(select(folder, selections(patterns, cwd)))[0]
    carried = {project / path for path, entry in tree.items() if entry.kind == "file"}
    assert carried == {(start / name).resolve() for name in shared} != set()
    whole = folder.read(folder.everything())[0]
    assert selected(whole, selections(patterns, cwd)) == tree


def test_links_and_empty_folders_are_selected_as_they_are(project):
    (project / "out").symlink_to(project.parent)
    folder = Folder(project)
    assert {"src/empty", "src/lib", "src/deep/up", "lib/e.py"} <= select(folder, selections("src"))
    assert select(folder, selections("out/*.csv")) == {"out"}, "so that it is refused"
    assert "out" not in select(folder, selections("**/*.py"))


def test_a_folder_that_cannot_be_read_troubles_only_those_who_ask_for_it(project):
    (project / "src/deep").chmod(0)
    folder, trouble = Folder(project), {"src/deep": "cannot be read"}
    with bound_by_modes():
        tree, troubles = folder.read(folder.everything())
        assert ("src/b.py" in tree, troubles) == (True, trouble)
        for patterns, expected in (
            (["src"], trouble),
            (["src/deep/*.py"], trouble),
            (["src", "!src/deep"], {}),
            (["**/*.py"], {}),
        ):
            assert folder.read(select(folder, selections(patterns)))[1] == expected


@pytest.mark.parametrize("pattern", [".", "**/*.js"])
def test_an_excluded_folder_is_not_searched(pattern):
    class Watched(TreeSource):
        def names(self, folder):
            assert folder != "node_modules"
            return super().names(folder)

    source = Watched(checked_tree({"a.js": ONE, "node_modules/b.js": ONE}))
    assert select(source, selections([pattern, "!node_modules"])) == {"a.js"}


def test_a_later_task_overwrites_and_deletes_what_earlier_ones_gave():
    first = Giver("first", [], {"a": TWO, "d": FOLDER, "d/x": ONE, "swap/x": ONE})
    last = Giver("last", ["between"], {"a": THREE, "gone": None, "swap": ONE})
    found = combine({"a": ONE, "gone": ONE}, [last, Giver("between", ["first"]), first])
    assert found == {"a": THREE, "d": FOLDER, "d/x": ONE, "swap": ONE}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"a": ONE}, {"a": TWO}),
        ({"a": ONE}, {"a": file("1", 0o755)}),
        ({"old": None}, {"old": TWO}),
        ({"a": ONE}, {"a/b": ONE}),
        ({"d": link("elsewhere")}, {"d/new": ONE}),
    ],
)
def test_tasks_beside_each_other_may_not_leave_different_things_at_one_path(one, other):
    for order in ((one, other), (other, one)):
        givers = [Giver(name, [], changes) for name, changes in zip("xy", order, strict=True)]
        with pytest.raises(Clash, match="x and y both change"):
            combine({"old": ONE, "d": FOLDER}, givers)


def test_tasks_beside_each_other_may_share_a_folder_or_agree():
    x = Giver("x", [], {"same": ONE, "d": None, "d/old": None})
    y = Giver("y", [], {"same": ONE, "d/new": TWO})
    for givers in ([x, y], [y, x]):
        found = combine({"d": FOLDER, "d/old": ONE}, givers)
        assert found == {"same": ONE, "d": FOLDER, "d/new": TWO}


def test_a_repair_comes_after_the_prerequisites_and_hides_no_later_edit():
    repair = Giver("fix", [], {"a": THREE, "new": ONE}, depth=1, position=9, found={"a": ONE})
    mended = Giver("mended", ["fix", "late"])

    def after(made):
        return combine({}, [repair, mended, Giver("early"), Giver("late", ["early"], {"a": made})])

    assert after(ONE) == {"a": THREE, "new": ONE}
    assert after(TWO) == {"a": TWO, "new": ONE}


def test_the_cache_keeps_to_its_size_its_tenant_and_its_digests(tmp_path):
    addresses = dict.fromkeys(["AGENTTRACE_GRAPH_URL", "AGENTTRACE_BROKER_URL"], "unix:///none")
    own = {"AGENTTRACE_HOME": str(tmp_path), "AGENTTRACE_CACHE_MB": "1"}
    cache = Cache(settings := Settings.from_environment(addresses | own), "ours")
    entries = [file(letter * 400_000) for letter in "abc"]
    for age, (letter, entry) in enumerate(zip("abc", entries, strict=True)):
        (new := tmp_path / "new").write_text(letter * 400_000)
        os.utime(new, (age, age))
        cache.adopt(new, entry)
    assert cache.copy_to(io.BytesIO(), entries[0])
    cache.trim()
    assert [cache.copy_to(io.BytesIO(), entry) for entry in entries] == [True, False, True]
    assert not Cache(settings, "theirs").copy_to(io.BytesIO(), entries[0])
    for path in cache.folder.iterdir():
        path.write_text("spoilt")
    assert (cache.copy_to(target := io.BytesIO(), entries[0]), target.getvalue()) == (False, b"")


def test_validation_names_what_cannot_be_carried_by_its_line():
    text = """files: carried
tasks:
  - {id: a, agent: Do it}
  - {id: b, run: x, outputs: "{ok,../out}"}
  - {id: c, run: x, verify: {file: /etc/hosts}}
  - {id: fine, run: x, cwd: src, inputs: [../lib, "!../../x"]}
  - {id: d, run: x, cwd: src, protect: "**/../../x"}
"""
    with pytest.raises(PlanError) as refusal:
        validate_plan(Document.from_text(text), {})
    assert [fault.line for fault in refusal.value.faults] == [3, 4, 5, 7]
    assert "needs `files: shared`" in str(refusal.value)
    assert validate_plan(Document.from_text(text.replace("carried", "shared")), {})


def test_a_full_disk_as_an_attempt_begins_is_no_failure_of_its_task():
    carrier = mock.Mock(**{"claim.spec.only_waits": False, "job.mask.text": str})
    carrier.begin.side_effect = OSError(errno.ENOSPC, "No space left on device")
    with pytest.raises(OSError, match="No space"):
        carrying.begin(carrier, mock.Mock())
    carrier.begin.side_effect = OSError(errno.EIO, "Input/output error")
    assert "cannot be carried" in carrying.begin(carrier, mock.Mock()).failure.message
