"""Reports a job's runs to Truant.

`truant-run` starts once for every job, so the modules on its path avoid the slow parts of the
standard library (`typing`, `re`, `enum` and whatever imports them), and the API loads on first use.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from truant_client.api import Run, current, run
    from truant_client.queues import report_queue

__all__ = ["Run", "current", "report_queue", "run"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from truant_client import api, queues

    return getattr(queues if name == "report_queue" else api, name)
