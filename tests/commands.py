"""Running the command line inside a test."""

import gc
import io
import sys

import pytest

from metamob_bayes import cli


def run_command(*arguments):
    """The exit code, output and errors. Any other exception fails the test."""
    streams = [io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2)]
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:  # noqa: PT012
        patch.setattr(gc, "freeze", lambda: None)
        patch.setattr(gc, "disable", lambda: None)
        patch.setattr(sys, "argv", ["metamob-bayes", *map(str, arguments)])
        patch.setattr(sys, "stdout", streams[0])
        patch.setattr(sys, "stderr", streams[1])
        cli.main()
    return stop.value.code, *(stream.buffer.getvalue().decode() for stream in streams)
