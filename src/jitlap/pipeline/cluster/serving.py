"""Runs Dask's scheduler, or one of its workers as an agent, in this process.

There is no nanny, which would set `OMP_NUM_THREADS=1` and its kin.
"""

import asyncio
import contextlib
import signal
import tempfile
import threading
from collections.abc import Callable, Coroutine
from typing import Any

from jitlap.errors import ClusterError, InputError
from jitlap.pipeline.cluster import network
from jitlap.pipeline.cluster.agent_side import Host
from jitlap.pipeline.cluster.network import Endpoint

_PLENTY = 1 << 20  # of each resource, which only says what is there
_RETRY_S = 2


def schedule(endpoint: Endpoint, on_start: Callable[[str], None]) -> None:
    async def serve() -> None:
        from distributed import Scheduler

        where = {"host": endpoint.host, "port": endpoint.port, "protocol": endpoint.protocol}
        scheduler = Scheduler(**where, security=endpoint.security(), dashboard=False, dashboard_address=network.NO_WEB)
        try:
            await scheduler
        except (OSError, RuntimeError) as error:
            cause = getattr(error.__cause__, "strerror", None) or error
            raise InputError(f"cannot listen on {endpoint}: {cause}. Give another address or port") from None
        on_start(scheduler.address)
        await scheduler.finished()  # on Ctrl-C it is not closed in order, which would tell the agents to stop

    _until_interrupted(serve)


def attend(
    endpoint: Endpoint, own: str | None, port: int, host: Host, offered: dict[str, Any], on_news: Callable[[str], None]
) -> None:
    """Joins again whenever the scheduler has been away."""

    async def serve() -> None:
        has_joined = False
        while True:
            try:
                await _join(endpoint, own or endpoint.own_host(), port, host, offered, on_news)
                has_joined = True
                on_news("lost the scheduler. Waiting for it")
            except (OSError, RuntimeError) as error:
                if not has_joined:
                    cause = str(error.__cause__ or error).rpartition(": ")[2].rstrip(".") or "no answer"
                    advice = "Check that it runs, and that both have --tls files of one set"
                    raise ClusterError(f"cannot join {endpoint}: {cause}. {advice}") from None
            await asyncio.sleep(_RETRY_S)

    _until_interrupted(serve)


async def _join(
    endpoint: Endpoint, own: str, port: int, host: Host, offered: dict[str, Any], on_news: Callable[[str], None]
) -> None:
    from distributed import Worker

    with tempfile.TemporaryDirectory(prefix="jitlap-") as scratch:
        worker = Worker(
            str(endpoint),
            host=own,
            port=port,
            protocol=endpoint.protocol,
            security=endpoint.security(),
            nthreads=offered["slots"],
            resources=dict.fromkeys(offered["offers"], _PLENTY),
            startup_information={"jitlap": lambda _: offered},
            metrics={},
            memory_limit=0,
            death_timeout=10,
            local_directory=scratch,
            dashboard=False,
            dashboard_address=network.NO_WEB,
        )
        worker.jitlap = host
        try:
            await worker
            on_news(f"joined {endpoint} as {offered['name']}")
            await worker.finished()
        finally:
            await worker.close(timeout=5)


def _until_interrupted(serve: Callable[[], Coroutine[Any, Any, None]]) -> None:
    async def main() -> None:
        task = asyncio.ensure_future(serve())
        for number in (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ():
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with contextlib.suppress(asyncio.CancelledError):
            await task

    with network.configured():
        asyncio.run(main())
