"""The way to Temporal: its namespace, TLS, a key, and a proxy."""

from tests.cluster.temporal_server import Front, free_port
from tests.fakes.proxy import FakeProxy
from tests.test_serve import logged

KEY = "tmprl" + "-key-" + "7d41c09e"
TRUST = '[network]\nca_file = "ca.pem"\n'
HELLO = "@workflow\ndef hello():\n    return (yield from Call(str, 'hi'))"


def checked(cluster):
    [found] = [f for f in cluster("doctor", "--json").json if f["name"] == "cluster.temporal"]
    return found["status"], found["text"]


def stops_a_worker(cluster, words):
    done = cluster("worker")
    assert (done.code, words in done.text) == (2, True), done.text
    return done.text


def test_a_key_goes_over_tls_and_a_wrong_one_is_named(cluster):
    cluster.workflow(HELLO)
    with Front(cluster.temporal, cluster.site.root, key=KEY) as front:
        section = f'temporal = "127.0.0.1:{front.port}"\nnamespace = "team"\napi_key = "{KEY}"'
        cluster.settings(TRUST, section.replace(KEY, f"{KEY}-old"))
        assert KEY not in stops_a_worker(cluster, "refused this client")
        cluster.settings("", section)
        stops_a_worker(cluster, "[network] ca_file")
        cluster.settings(TRUST, section.replace("team", "taem"))
        stops_a_worker(cluster, "has no namespace taem")

        cluster.settings(TRUST, section)
        worker = cluster.worker()
        assert cluster("hello", "--json").json["result"] == "hi"
        assert checked(cluster) == ("ok", f"127.0.0.1:{front.port}, namespace team")
        worker.kill()


def test_a_client_certificate_goes_through_the_proxy(cluster):
    front = Front(cluster.temporal, cluster.site.root, certificate=True)
    with front, FakeProxy("mei:p@ss") as proxy:
        way = f'{TRUST}proxy = "http://mei:p%40ss@127.0.0.1:{proxy.port}"'
        section = f'temporal = "https://temporal.test:{front.port}"\n'
        cluster.settings(way, section)
        status, text = checked(cluster)
        assert (status, "cert_file" in text) == ("problem", True)
        cluster.settings(way, section + 'cert_file = "client.pem"')
        stops_a_worker(cluster, "a matching pair")
        cluster.settings(way, section + 'cert_file = "client.pem"\nkey_file = "client.key"')
        assert checked(cluster)[0] == "ok"
        assert set(proxy.seen) == {("CONNECT", f"temporal.test:{front.port}")}


def test_a_worker_waits_for_a_temporal_that_is_down_and_can_be_stopped(cluster):
    cluster.settings(cluster=f'temporal = "127.0.0.1:{free_port()}"')
    worker = cluster.spawn("worker")
    logged(worker, "cannot be reached (Connection refused)")
    worker.terminate()
    assert worker.wait() == 0
