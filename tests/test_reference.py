"""The API reference builds, and has every public name with its docstring."""

import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import jaxrl_struct as jrs

pytestmark = pytest.mark.slow


PACKAGES = [x for x in (getattr(jrs, name) for name in jrs.__all__) if inspect.ismodule(x)]


def test_every_public_function_and_class_has_a_docstring_and_an_entry(tmp_path):
    script = Path(__file__).parents[1] / "docs/reference.py"
    subprocess.run([sys.executable, script, tmp_path], check=True)
    for package in PACKAGES:
        page = (tmp_path / f"{package.__name__.replace('.', '/')}.html").read_text(encoding="utf-8")
        for name in package.__all__:
            assert f'id="{name}"' in page
            if getattr(entry := getattr(package, name), "__name__", None) == name:
                assert entry.__doc__, name
    assert "Run <code>agent</code> once for each seed" in (
        tmp_path / "jaxrl_struct.html"
    ).read_text(encoding="utf-8")
