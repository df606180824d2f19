"""The way to Temporal, for threads. Its SDK is async, so it has one thread of its own."""

import asyncio
import re
import ssl
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import HttpConnectProxyConfig, RPCError, RPCStatusCode, TLSConfig

from nodbot.cluster import loop
from nodbot.errors import NodbotError, ServiceError, SettingsError
from nodbot.i18n import phrase, t
from nodbot.network import Network, shown
from nodbot.settings.cluster import ClusterSettings

T = TypeVar("T")
PATIENCE = timedelta(seconds=10)
# Once so many workers have died with a workflow's task, Temporal waits ever longer for the next.
PROMPT_ATTEMPTS = 3


class Temporal:
    """Each call raises `ServiceError`, or `SettingsError` if trying again cannot help."""

    def __init__(self, settings: ClusterSettings, network: Network, cluster: str) -> None:
        """`cluster` is in every name, so that several may share a namespace."""
        self._settings, self._network, self._cluster = settings, network, cluster
        self._target = settings.temporal.removeprefix("https://")
        self._client: Client | None = None
        # Its own log would pass by the masking.
        self._runtime = Runtime(telemetry=TelemetryConfig(None), worker_heartbeat_interval=None)
        self._events = asyncio.new_event_loop()
        threading.Thread(target=self._events.run_forever, name="temporal", daemon=True).start()

    def task_queue(self, queue: str) -> str:
        return f"{loop.NAME}/{self._cluster}/{queue}"

    def wake(self, run: str, queue: str) -> None:
        """Have a worker advance the run at least once from now on."""
        self._call(
            lambda client: client.start_workflow(
                loop.NAME,
                run,
                id=f"{self.task_queue(queue)}/{run}",
                task_queue=self.task_queue(queue),
                task_timeout=timedelta(seconds=loop.HEARTBEAT),
                start_signal=loop.READY,
                rpc_timeout=PATIENCE,
            )
        )

    def has_in_hand(self, run: str, queue: str) -> bool:
        """Whether an advance is under way, or waits for a worker.

        A workflow that Temporal has begun to hold back is ended, for the caller to `wake` another.
        """

        async def look(client: Client) -> bool:
            handle = client.get_workflow_handle(f"{self.task_queue(queue)}/{run}")
            try:
                found = await handle.describe(rpc_timeout=PATIENCE)
                if found.raw_description.pending_workflow_task.attempt > PROMPT_ATTEMPTS:
                    await handle.terminate(rpc_timeout=PATIENCE)
                    return False
            except RPCError as error:
                if error.status == RPCStatusCode.NOT_FOUND:
                    return False
                raise
            raw = found.raw_description
            pending = bool(raw.pending_activities) or raw.HasField("pending_workflow_task")
            return pending and found.status == WorkflowExecutionStatus.RUNNING

        return self._call(look)

    def check(self) -> Client:
        """Gives the client, once the server has admitted it to the namespace."""

        async def admitted(client: Client) -> Client:
            request = DescribeNamespaceRequest(namespace=client.namespace)
            await client.workflow_service.describe_namespace(request, timeout=PATIENCE)
            return client

        return self._call(admitted)

    def submit(self, work: Coroutine[Any, Any, T]) -> "Future[T]":
        return asyncio.run_coroutine_threadsafe(work, self._events)

    def explain(self, error: BaseException) -> NodbotError:
        address, status = self._settings.temporal, getattr(error, "status", None)
        if status == RPCStatusCode.NOT_FOUND:
            name = self._settings.namespace
            return SettingsError(t("cluster.no_namespace", address=address, name=name))
        # Of a failure to connect, the SDK gives only Rust's description.
        text = f"code: {getattr(status, 'name', '')} {error}"
        if re.search(r"code: (unauthenticated|permission_?denied)", text, re.IGNORECASE):
            return SettingsError(t("cluster.refused", address=address))
        if "InvalidCertificate" in text:
            return SettingsError(t("cluster.untrusted", address=address))
        reason = [str(error), *re.findall(r'(?:message: "|error: )([\w -]+)', text)][-1]
        return ServiceError(t("cluster.unreachable", address=address, error=reason[:200]))

    def _call(self, request: Callable[[Client], Awaitable[T]]) -> T:
        async def call() -> T:
            self._client = self._client or await self._connect()
            return await request(self._client)

        try:
            return self.submit(call()).result()
        except (RPCError, RuntimeError, ValueError) as error:
            raise self.explain(error) from None

    async def _connect(self) -> Client:
        settings, tls = self._settings, self._tls()
        return await Client.connect(
            self._target,
            namespace=settings.namespace,
            api_key=settings.api_key.get_secret_value() if settings.api_key else None,
            tls=tls,
            connect_timeout=PATIENCE,
            runtime=self._runtime,
            http_connect_proxy_config=self._proxy("https" if tls else "http"),
        )

    def _tls(self) -> TLSConfig | None:
        settings = self._settings
        if not settings.tls:
            return None
        trusted = map(ssl.DER_cert_to_PEM_cert, self._network.tls.get_ca_certs(binary_form=True))
        tls = TLSConfig(server_root_ca_cert="".join(trusted).encode())
        if certificate := settings.cert_file:
            tls.client_cert, tls.client_private_key = _pair(certificate, settings.key_file)
        return tls

    def _proxy(self, scheme: str) -> HttpConnectProxyConfig | None:
        if not (proxy := self._network.proxy_for(f"{scheme}://{self._target}")):
            return None
        if (parts := urlsplit(proxy)).scheme != "http":
            raise SettingsError(t("cluster.bad_proxy", proxy=shown(proxy)))
        login = (unquote(parts.username), unquote(parts.password or "")) if parts.username else None
        return HttpConnectProxyConfig(f"{parts.hostname}:{parts.port or 80}", login)


def _pair(certificate: Path, key: Path | None) -> tuple[bytes, bytes]:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(certificate, key, password="")
        return certificate.read_bytes(), (key or certificate).read_bytes()
    except OSError as error:
        reason = phrase(error.strerror)
        raise SettingsError(t("cluster.bad_certificate", path=certificate, error=reason)) from None
