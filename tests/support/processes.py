"""Starts processes that a test will signal."""

import signal
import subprocess


def stoppable(command, **options):
    """A process with the usual response to signals, even if this one ignores them, as background jobs do."""

    def restore_signals():
        for each in (signal.SIGINT, signal.SIGTERM):
            signal.signal(each, signal.SIG_DFL)

    return subprocess.Popen(command, text=True, preexec_fn=restore_signals, **options)
