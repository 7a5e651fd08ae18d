"""Runs the Python in the README and the docs. A page's blocks share their names."""

import os
import re
from pathlib import Path

import pytest
from tests.docs.code_blocks import code_blocks

ROOT = Path(__file__).parents[2]
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if code_blocks(page, "python")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs(page, monkeypatch, tmp_path, changed_settings):
    monkeypatch.chdir(tmp_path)
    names = {}
    for line, code in code_blocks(page, "python"):
        block = compile("\n" * (line - 1) + code, page, "exec")
        if os.environ.get("KILN_TEST_DEVICE") == "cuda" or not re.search(r"\b(torch|cupy|jax)\b", code):
            exec(block, names)
