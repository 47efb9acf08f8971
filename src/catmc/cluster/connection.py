"""Connecting to a scheduler by its address."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager

from catmc.cluster.tasks import Cluster
from catmc.errors import InputError, require


@contextmanager
def connected(address: str) -> Iterator[Cluster]:
    distributed = require("distributed", "cluster")
    try:
        client = distributed.Client(address)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Check that it is running; an "
            "address looks like tcp://10.0.0.5:8786."
        ) from None
    with client:
        if not client.nthreads():
            raise InputError(
                f"The scheduler at {address} has no workers. Run `dask worker {address}`."
            )
        try:
            yield Cluster(client)
        except distributed.KilledWorker as error:
            raise InputError(
                f"Workers died again and again on one task ({error.task}). Give them more memory."
            ) from None
        except CancelledError:
            raise InputError(
                f"The scheduler at {address} dropped the job. Check that it is still running."
            ) from None
