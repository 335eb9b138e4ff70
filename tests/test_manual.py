"""The code that users copy runs, from the checkout and from an installed package."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    "README.md",
    *(
        f"docs/{name}.md"
        for name in ("files", "labeller", "modal", "models", "priors", "simulate", "subsampling")
    ),
]


def python_in(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    assert blocks
    return "\n".join(blocks)


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def last_score(output):
    return float(output.split()[-1])


@pytest.mark.parametrize("page", PAGES)
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile(python_in(page), page, "exec"), {"__name__": "example"})


@pytest.mark.parametrize("example", sorted(ROOT.glob("integrations/modal/*.py")), ids=lambda path: path.stem)
def test_modal_examples_learn(example, capsys):
    runpy.run_path(str(example))
    assert last_score(capsys.readouterr().out) > 0.85


@pytest.mark.parametrize(
    "page", ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", (ROOT / page).read_text(encoding="utf-8"))
    assert [link for link in links if not ((ROOT / page).parent / link).exists()] == []


def test_the_base_install_from_git_runs_the_readme(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    uv, python = (sys.executable, "-m", "uv", "-q"), tmp_path / "venv" / "bin" / "python"
    run(*uv, "venv", "--python", sys.executable, "venv", cwd=tmp_path)
    run(*uv, "pip", "install", "--python", python, f"git+{ROOT.as_uri()}", cwd=tmp_path)
    assert last_score(run(python, "-c", python_in("README.md"), cwd=tmp_path)) > 0.85
    assert run(python.with_name("influsub"), "--version", cwd=tmp_path).startswith("influsub ")


def test_a_labeller_finishes_from_the_wheel(wheel_bin, tmp_path):
    script = python_in("docs/labeller.md") + "print((results.label == truth).mean())"
    output = run(wheel_bin / "python", "-c", script, cwd=tmp_path)
    assert output.startswith("Finished: ") and last_score(output) > 0.93
    assert list(wheel_bin.parent.glob("lib/*/site-packages/influsub_al/py.typed"))
