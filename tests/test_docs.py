"""The examples in the README, the docs and the notebooks run as written."""

import json
import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from jaxrl_struct.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("notebooks/*.ipynb")),
]
# These train networks for long.
TRAINING = (
    "atari",
    "deep-agents",
    "language",
    "objects",
    "object-networks",
    "progressive",
    "self-play",
)


def marked(page):
    trains = page.stem in TRAINING or page.suffix == ".ipynb"
    mark = pytest.mark.training if trains else pytest.mark.slow
    return pytest.param(page, marks=[mark] * (page.stem != "README"), id=page.name)


def examples(page):
    text = page.read_text(encoding="utf-8")
    if page.suffix == ".ipynb":
        cells = json.loads(text)["cells"]
        return [("python", "".join(c["source"])) for c in cells if c["cell_type"] == "code"]
    return re.findall(r"^```(python|sh)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [marked(page) for page in PAGES if examples(page)])
def test_examples_run_and_give_the_stated_values(page, tmp_path, monkeypatch):
    """A line that ends in `# about X` must come within 5% of X."""
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__", "approx": pytest.approx}
    for language, code in examples(page):
        if language == "python":
            stated = r"assert float(\1) == approx(\2, rel=0.05)"
            exec(re.sub(r"^(\S.*?)  # about ([-\d.]+).*$", stated, code, flags=re.MULTILINE), names)
        for line in code.replace("\\\n", " ").splitlines() if language == "sh" else ():
            if line.startswith("jaxrl-struct") and "reproduce" not in line:
                assert main(shlex.split(line, comments=True)[1:]) == 0
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
