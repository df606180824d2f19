"""A real Temporal dev server on loopback, and a TLS front for it."""

import asyncio
import os
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import suppress

import h2.config
import h2.connection
import h2.events
import trustme
from temporalio.api.workflowservice import v1 as api
from temporalio.client import Client

from tests.support import eventually


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class TemporalServer:
    """With a `database` file, what it knows outlives a kill."""

    def __init__(self, folder, database=None):
        self.folder, self.database, self.port = folder, database, free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.program = shutil.which("temporal")
        assert self.program, "`temporal` is not on PATH: see docs/cluster.md#tests"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()

    def start(self):
        command = [self.program, "server", "start-dev", "--headless", "--ip", "127.0.0.1"]
        command += ["--port", str(self.port), "--namespace", "team"]
        if self.database:  # only a loss of power could tell that it does not sync
            command += ["--db-filename", str(self.database), "--sqlite-pragma", "synchronous=off"]
        log = self.folder / f"temporal-{self.port}.log"
        with log.open("wb") as file:
            env = {"PATH": os.defpath, "HOME": str(self.folder)}
            self._process = subprocess.Popen(command, stdout=file, stderr=file, env=env)

        def up():
            assert self._process.poll() is None, log.read_text()
            return "Server:" in log.read_text()

        eventually(up, 100)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def lose_tasks(self, queue, count):
        """As that many workers do that each take the next workflow task, and die."""

        async def take():
            service = (await Client.connect(self.address)).workflow_service
            poll = api.PollWorkflowTaskQueueRequest(namespace="default", task_queue={"name": queue})
            for _ in range(count - 1):  # failing is quicker than timing out, and counts the same
                token = (await service.poll_workflow_task_queue(poll)).task_token
                await service.respond_workflow_task_failed(
                    api.RespondWorkflowTaskFailedRequest(namespace="default", task_token=token)
                )
            assert (await service.poll_workflow_task_queue(poll)).attempt == count

        asyncio.run(take())

    def describe_open(self):
        """Each open workflow, with what is pending and its history."""

        async def read():
            client, found = await Client.connect(self.address), []
            async for one in client.list_workflows("ExecutionStatus = 'Running'"):
                handle = client.get_workflow_handle(one.id)
                found += [(await handle.describe()).raw_description]
                found += (await handle.fetch_history()).events
            return "\n".join(map(str, found))

        return asyncio.run(read())

    def histories(self, run, least):
        """Every byte that it keeps about a run, for each of its workflows."""

        async def read():
            client, found = await Client.connect(self.address), []
            async for one in client.list_workflows():
                if one.id.endswith(f"/{run}"):
                    handle = client.get_workflow_handle(one.id, run_id=one.run_id)
                    events = (await handle.fetch_history()).events
                    found.append(b"".join(event.SerializeToString() for event in events))
            return len(found) >= least and found

        return eventually(lambda: asyncio.run(read()))


class Front:
    """Ends TLS, and passes on a connection whose first request has the key, if one is needed."""

    def __init__(self, server, folder, *, key=None, certificate=False):
        self._server, self._key, self._folder = server, key, folder
        authority = trustme.CA()
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._tls.set_alpn_protocols(["h2"])
        authority.issue_cert("127.0.0.1", "temporal.test").configure_cert(self._tls)
        if certificate:
            authority.configure_trust(self._tls)
            self._tls.verify_mode = ssl.CERT_REQUIRED
        client = authority.issue_cert("nodbot.test")
        authority.cert_pem.write_to_path(folder / "ca.pem")
        client.cert_chain_pems[0].write_to_path(folder / "client.pem")
        client.private_key_pem.write_to_path(folder / "client.key")

    def __enter__(self):
        listener = socket.create_server(("127.0.0.1", 0))
        self.port, self._stop = listener.getsockname()[1], threading.Event()

        async def serve():
            await asyncio.start_server(self._attend, sock=listener, ssl=self._tls)
            await asyncio.to_thread(self._stop.wait)

        self._thread = threading.Thread(target=asyncio.run, args=[serve()], daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._stop.set()
        self._thread.join()

    async def _attend(self, reader, writer):
        with suppress(OSError, asyncio.CancelledError):
            if seen := await self._admit(reader, writer):
                source, sink = await asyncio.open_connection("127.0.0.1", self._server.port)
                sink.write(seen)
                await asyncio.gather(_copy(reader, sink), _copy(source, writer))
        writer.close()

    async def _admit(self, reader, writer):
        """What the client has sent so far, or None once it has been refused and has left."""
        peer = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        peer.initiate_connection()
        seen, refused = b"", False
        while data := await reader.read(65536):
            seen += data
            for event in peer.receive_data(data):
                if isinstance(event, h2.events.RequestReceived):
                    given = dict(event.headers).get(b"authorization", b"").decode()
                    if not refused and (not self._key or given == f"Bearer {self._key}"):
                        return seen
                    refusal = {":status": "200", "content-type": "application/grpc"}
                    refusal |= {"grpc-status": "16", "grpc-message": "Invalid API key"}
                    peer.send_headers(event.stream_id, list(refusal.items()), end_stream=True)
                    refused = True
            if refused:
                writer.write(peer.data_to_send())
        return None


async def _copy(reader, writer):
    try:
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()
    finally:
        writer.close()
