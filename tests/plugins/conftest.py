import sys
import textwrap

import pytest


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file where it can be imported, and returns its path."""
    monkeypatch.syspath_prepend(tmp_path)
    stems = []

    def write_file(name, text):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        stems.append(path.stem)
        return str(path)

    yield write_file
    for stem in stems:
        sys.modules.pop(stem, None)
