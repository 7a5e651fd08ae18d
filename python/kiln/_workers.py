"""Makes a worker of multiprocessing fail, as any process does, if it ends with an IndexError unreported.

A forked worker leaves by os._exit(), which runs no exit handler. It does run multiprocessing's finalizers.
"""

import os
import sys

from ._kiln import _report_lost_faults

# After the worker's queues have been flushed, which is at -5.
_LAST = -100


def _fail_on_lost_fault() -> None:
    if _report_lost_faults():
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os._exit(1)


def _add_finalizer(_: object = None) -> None:
    sys.modules["multiprocessing.util"].Finalize(None, _fail_on_lost_fault, exitpriority=_LAST)


def _watch_start_of_worker() -> None:
    # A worker starts by forgetting the finalizers that it inherited.
    if util := sys.modules.get("multiprocessing.util"):
        util.register_after_fork(_add_finalizer, _add_finalizer)


def watch_workers() -> None:
    os.register_at_fork(after_in_child=_watch_start_of_worker)
    _watch_start_of_worker()
    if "multiprocessing.util" in sys.modules and sys.modules["multiprocessing"].parent_process() is not None:
        _add_finalizer()


def is_data_loader_worker() -> bool:
    data = sys.modules.get("torch.utils.data")
    return data is not None and data.get_worker_info() is not None
