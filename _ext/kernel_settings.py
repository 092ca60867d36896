"""How a notebook's kernel starts, in a build and in the tests that repeat one.

It gets one thread, since several kernels run at once and the number of threads changes how sums are
rounded. It talks through socket files, where the system has them. Jupyter's default is to find free
TCP ports, release them, and hand their numbers to the kernel; any program may take one in between,
and the kernel then never starts.
"""

import os
import uuid
from tempfile import TemporaryDirectory

from jupyter_client import KernelManager
from nbclient import NotebookClient

_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
_FOLDER, _create = TemporaryDirectory(), NotebookClient.create_kernel_manager


def _create_ours(client: NotebookClient) -> KernelManager:
    # Printed text arrives in pieces that depend on timing. MyST-NB's own nb_merge_streams joins
    # them on the page, but repeats them in the notebook.
    client.coalesce_streams = True
    manager = _create(client)
    manager.kernel_spec.env |= _ONE_THREAD
    if os.name == "posix":
        manager.transport, manager.ip = "ipc", os.path.join(_FOLDER.name, uuid.uuid4().hex[:8])
    return manager


def configure_kernels() -> None:
    NotebookClient.create_kernel_manager = _create_ours  # type: ignore[method-assign,assignment]
