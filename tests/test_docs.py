"""The manual is run: every `sh` and `python` block of a page, in order, in an empty folder."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "datasets" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=name)
def test_the_examples_run(page, tmp_path):
    shutil.copytree(ROOT / "datasets", tmp_path / "datasets")
    # One process runs them all, so that later Python blocks can use the names of earlier ones.
    script = ["import subprocess as _shell"]
    for language, code in blocks(page):
        shell = f"_shell.run(['bash', '-euo', 'pipefail', '-c', {code!r}], check=True)"
        script.append(code if language == "python" else shell)
    (tmp_path / "page.py").write_text("\n".join(script))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [sys.executable, "page.py"],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[2:] if f"docs/{page.name}" not in readme] == []


def test_the_readme_shows_real_output(cli):
    cli("collect")
    shown = re.search(r"```text\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    assert shown.split() == cli("learn", "dataset.parquet").stdout.split()


@pytest.mark.parametrize(
    "command",
    [
        "collect -o more.parquet",
        "learn dataset.parquet",
        "inspect dataset.parquet",
        "solve",
        "online --env cliff --episodes 10",
        "demo",
        "evaluate dataset.parquet --policy uniform",
        "improve dataset.parquet",
        "predict model.parquet dataset.parquet -o out.parquet",
        "compact dataset.parquet -o out.parquet",
        "report model.parquet",
    ],
)
def test_every_json_field_is_documented(cli, command):
    cli("collect", "--steps", "2000")
    cli("learn", "dataset.parquet", "-o", "model.parquet")
    page = (ROOT / "docs" / "results.md").read_text()
    fields = json.loads(cli(*command.split(), "--json").stdout)
    assert [field for field in fields if f"`{field}`" not in page] == []


def test_shell_completion():
    line = {"COMP_WORDS": "tdoffline le", "COMP_CWORD": "1", "_TDOFFLINE_COMPLETE": "bash_complete"}
    program = Path(sys.executable).with_name("tdoffline")
    assert subprocess.check_output([program], env=os.environ | line, text=True) == "plain,learn\n"


def test_the_command_reference_is_current():
    written = subprocess.check_output([sys.executable, ROOT / "docs" / "reference.py"], text=True)
    assert written == (ROOT / "docs" / "cli.md").read_text(), "run `make docs`"
