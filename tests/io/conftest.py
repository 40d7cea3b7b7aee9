import pytest

from pllkit.io import read


@pytest.fixture
def load(tmp_path):
    """Save text or bytes under a name, and read the file."""

    def load(content, name="data.csv", **arguments):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(tmp_path / name, **arguments)

    return load
