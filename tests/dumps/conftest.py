import pytest


@pytest.fixture
def saved(tmp_path):
    def saved(content, name="crash.dmp"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return saved
