"""Where the replicates run: in joblib's processes, or on a Dask cluster."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from joblib import Parallel, parallel_config

from theorywb.base.errors import InputError, NoAnswerError

_PATIENCE = 4  # seconds, for a scheduler to answer and again for it to have a worker
# Each is stated, so that a caller's `parallel_config` cannot choose threads, which would share flint's precision.
_SETTINGS = {"return_as": "generator", "prefer": None, "require": None, "verbose": 0, "max_nbytes": None}


@contextmanager
def workers(jobs: int, scheduler: str | None) -> Iterator[Parallel]:
    """A pool that yields results in the order of its tasks. A cluster is used whole, and left running."""
    if scheduler is None:
        yield Parallel(jobs, backend="loky", **_SETTINGS)
        return
    if not isinstance(scheduler, str) or not scheduler.strip():
        raise InputError(f"The scheduler must be an address such as tcp://HOST:8786, not {scheduler!r}.")
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError('A scheduler needs Dask. Install it with pip install "theorywb[dask]".') from None
    try:
        with ThreadPoolExecutor(1) as thread:  # a notebook's own thread already runs an event loop
            thread.submit(asyncio.run, _greet(scheduler)).result()
        client = Client(scheduler, timeout=_PATIENCE, set_as_default=False)
    except OSError:
        raise InputError(
            f"No Dask scheduler answered at {scheduler} within {_PATIENCE} s. Check the address, and that it runs."
        ) from None
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"Cannot use {scheduler!r} as the address of a Dask scheduler: {error}.") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_PATIENCE)
        except TimeoutError:
            raise InputError(f"The Dask scheduler at {scheduler} has no workers.") from None
        try:
            with parallel_config(backend="dask", client=client, prefer=None, require=None):
                yield Parallel(-1, **_SETTINGS)
        except KilledWorker:
            raise NoAnswerError(
                f"The workers of {scheduler} died on a task. Each needs theorywb, and up to 2 GB for each thread."
            ) from None


async def _greet(address: str) -> None:
    """Raises OSError if nothing answers in time. A client would wait for ever on a port that is open but silent."""
    from distributed import Security
    from distributed.comm import connect

    async with asyncio.timeout(_PATIENCE):
        connection = await connect(address, **Security().get_connection_args("client"))
        await connection.close()
