"""Real tools fail in two places for the same reason, and in one for different reasons."""

import os
import shutil
import subprocess
import sys

import pytest

from agenttrace.graph.memory.signatures import signature_of, symptoms

PYTEST = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -p no:cacheprovider"
PIP = f"{sys.executable} -m pip install --no-index --dry-run --disable-pip-version-check"
CRATE = '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n'
# In each file, @ stands for lines that differ between the two runs, and only move the fault.
FAULTS = {
    "sh": [
        (PYTEST, {"test_a.py": "@def test_sum(): assert 1 + 1 == 3"}),
        (PYTEST, {"test_a.py": "@def test_sum(): assert 1 + 1 == 4"}),
        (PYTEST, {"test_a.py": "@def test_other(): assert 1 + 1 == 3"}),
        (PYTEST, {"test_a.py": "@def test_sum(): assert object() is None"}),
        (PYTEST, {"test_a.py": "@def test_sum(tmp_path): (tmp_path / 'a.cfg').read_text()"}),
        (PYTEST, {"test_a.py": "@def test_sum(tmp_path): (tmp_path / 'b.cfg').read_text()"}),
        (PYTEST, {"test_a.py": "@import orders_pb2"}),
        (PYTEST, {"test_a.py": "@import users_pb2"}),
        (f"{PIP} nothing-like-it", {}),
        (f"{PIP} nothing-like-it==2.0", {}),
        (f"{PIP} nothing-like-it==2023.1", {}),
        (f"{PIP} nothing-like-it==2024.2", {}),
        (f"{PIP} -r requirements.txt", {}),
        (f'{PIP} -r "$PWD/web/requirements.txt"', {}),
        (f"{sys.executable} billing.py", {"billing.py": "@1 + None"}),
        (f"{sys.executable} users.py", {"users.py": "@1 + None"}),
        (PYTEST, {"test_a.py": "@import time\ndef test_sum(): assert time.time() < 0"}),
        (f'{PIP} -r "$PWD/requirements.txt"', {"requirements.txt": "@left pad ==="}),
        (f'{PIP} "$PWD/a-1-py3-none-any.whl"', {"a-1-py3-none-any.whl": "@no zip"}),
    ],
    "npm": [
        ("npm test", {}),
        ("node --test", {"a.test.js": "@require('node:test')('sum', () => { throw Error('no') })"}),
        ("node a.js", {"a.js": "@require('\\x40babel/core')"}),
        ("node a.js", {"a.js": "@require('\\x40angular/core')"}),
        ("npm ci --offline", {"package.json": "{}"}),
        ("npm run build", {"package.json": "{}"}),
        ("npm run lint", {"package.json": "{}"}),
        ("npm test", {"package.json": '{"scripts": {"test": "node a.js"}}', "a.js": "@missing()"}),
        ("npm test", {"package.json": '{"scripts": {"test": "node a.js"}}', "a.js": "@null.x"}),
        ("node a.js", {"a.js": "@require('left-pad-x')"}),
        ("node a.js", {"a.js": "@require('right-pad-x')"}),
    ],
    "gcc": [
        ('gcc "$PWD/a.c"', {"a.c": "@int main() { return x; }"}),
        ('gcc "$PWD/a.c"', {"a.c": "@int main() { return y; }"}),
        ("gcc a.c", {"a.c": "@int main() { return 0 }"}),
        ("gcc a.c", {"a.c": "@#include <nothing.h>"}),
        ("gcc a.c", {"a.c": "@int f(); int main() { return f(); }"}),
        ("gcc a.c", {"a.c": "@int g(); int main() { return g(); }"}),
    ],
    "cargo": [
        ("cargo check --offline", {}),
        ("cargo check --offline", {"Cargo.toml": CRATE, "src/main.rs": "@fn main() { x; }"}),
        ("cargo check --offline", {"Cargo.toml": CRATE, "src/main.rs": "@fn main() { y; }"}),
        ("cargo check --offline", {"Cargo.toml": CRATE, "src/main.rs": "@fn main() { 1 }"}),
        ("cargo run --offline", {"Cargo.toml": CRATE, "src/main.rs": '@fn main() { panic!("a") }'}),
        ("cargo run --offline", {"Cargo.toml": CRATE, "src/main.rs": '@fn main() { panic!("b") }'}),
        (
            "cargo test --offline",
            {"Cargo.toml": CRATE, "src/lib.rs": "@#[test] fn t() { assert_eq!(1, 2) }"},
        ),
    ],
}


def fail(folder, command, files, moved):
    folder.mkdir(parents=True)
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text.replace("@", "\n" * moved) + "\n")
    env = os.environ | {"COLUMNS": str(80 + moved), "npm_config_cache": str(folder / ".npm")}
    env |= {
        "npm_config_update_notifier": "false",
        "PYTEST_ADDOPTS": f"'--basetemp={folder}.tmp'",
    }
    done = subprocess.run(f"{command} 2>&1", shell=True, cwd=folder, env=env, stdout=-1, text=True)
    assert done.returncode
    return symptoms(done.stdout, [str(folder)])


@pytest.mark.parametrize("program", FAULTS, ids=["pytest and pip", "npm", "gcc", "cargo"])
def test_the_same_fault_looks_the_same_and_others_differ(tmp_path, program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    seen = []
    for number, (command, files) in enumerate(FAULTS[program]):
        here = fail(tmp_path / f"first{number}", command, files, moved=0)
        assert here == fail(tmp_path / f"other place/second{number}", command, files, moved=120)
        assert here not in seen
        seen.append(here)


@pytest.mark.parametrize(
    ("one", "same", "other"),
    [
        (
            "2026-01-05T10:00:01.5Z ERROR pid 71: cannot reach 127.0.0.1:41234 after 1.2s",
            "2026-03-09T23:59:40.25Z ERROR pid 9012: cannot reach 10.0.0.7:5000 after 950ms",
            "2026-01-05T10:00:01.5Z ERROR pid 71: cannot bind 127.0.0.1:41234 after 1.2s",
        ),
        (
            "error: job 0b7e6c1a-5f1d-4c55-9a53-0d1c2b3a4f5e (req_8Fq2Lm91xZ7a) got HTTP 503",
            "error: job 9d2f4e6b-1111-4222-8333-abcdefabcdef (req_Zt55kQw0Pn3b) got HTTP 503",
            "error: job 0b7e6c1a-5f1d-4c55-9a53-0d1c2b3a4f5e (req_8Fq2Lm91xZ7a) got HTTP 404",
        ),
        (
            "step 1\n\x1b[31mfatal: /tmp/tmpab12cd_e/index.lock exists\x1b[0m\r\n",
            "step 1\nstep 2\nfatal: /srv/ci/7/index.lock exists\n",
            "step 1\nfatal: /tmp/tmpab12cd_e/config.lock exists\n",
        ),
        (
            "错误：无法打开 /a/配置.txt",
            "错误：无法打开 /b/c/配置.txt",
            "错误：无法打开 /a/数据.txt",
        ),
    ],
)
def test_times_addresses_ids_and_folders_are_taken_out(one, same, other):
    first, second, third = (signature_of("exit", "", text) for text in (one, same, other))
    assert first == second != third


@pytest.mark.parametrize("output", ["", "Checking"])
def test_commands_that_name_no_fault_are_told_apart(output):
    one, other = (signature_of("exit", "", output, f"test -e {name}") for name in "ab")
    assert one != other
