"""Peak memory. This imports next to nothing, so that a timed command can report its own."""

import resource
import sys
from pathlib import Path


def peak_memory():
    """Of this process, in bytes."""
    # On Linux, getrusage would include the peak of the parent process.
    if sys.platform == "linux":
        status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
        return 1024 * int(status["VmHWM"].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
