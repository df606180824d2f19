"""What `[cluster]` says about Temporal. The rest needs real servers: see `tests/cluster`."""

from pathlib import Path

import pytest

from nodbot.errors import SettingsError
from nodbot.settings.reading import validate


def read(**keys):
    section = {"temporal": "db.test", "postgres": "postgresql://db.test/nodbot", **keys}
    return validate({"cluster": section}, Path("nodbot.toml"))


@pytest.mark.parametrize(
    ("keys", "address", "tls"),
    [
        ({"temporal": " db.test "}, "db.test:7233", False),
        ({"temporal": "http://[::1]:7000/"}, "[::1]:7000", False),
        ({"temporal": "HTTPS://db.test:443"}, "https://db.test:443", True),
        ({"temporal": "http://db.test", "api_key": "k3y-0123456789"}, "db.test:7233", True),
        ({"cert_file": "client.pem"}, "db.test:7233", True),
    ],
)
def test_an_address_is_read_as_people_write_it_and_credentials_imply_tls(keys, address, tls):
    cluster = read(**keys).cluster
    assert (cluster.temporal, cluster.tls) == (address, tls)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"temporal": ""}, "HOST:PORT"),
        ({"temporal": "db.test:seven"}, "HOST:PORT"),
        ({"temporal": "https://mei:hunter2@db.test"}, "HOST:PORT"),
        ({"key_file": "client.key"}, "needs cert_file"),
        ({"queues": {"dump": "a/b"}}, "queue's name"),
    ],
)
def test_a_mistake_is_named(keys, words):
    with pytest.raises(SettingsError, match=words) as raised:
        read(**keys)
    assert "hunter2" not in str(raised.value)


def test_the_key_is_a_secret():
    assert read(api_key="k3y-0123456789").secret_values()["cluster.api_key"] == "k3y-0123456789"


def test_a_worker_needs_a_cluster(site):
    done = site("worker")
    assert (done.code, "needs a [cluster] section" in done.text) == (2, True)
