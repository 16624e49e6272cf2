"""Keep compiled programs on disk between processes.

JAX's own cache is keyed by the lowered program, so a later process still pays for tracing and lowering,
which take longer than R needs for the whole tree. This store is keyed by the kernels' source instead.
It follows JAX's settings for the folder and for switching caching off. It holds no data.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import platform
import tempfile
from collections.abc import Iterator
from pathlib import Path

import jax
import jaxlib.utils
import jaxlib.version
import numpy as np
from jax.experimental import serialize_executable
from jax.stages import Compiled

MAX_BYTES = 512 * 2**20
_TRACED = ("numerics/*.py", "families.py", "priors/*.py", "engine/**/*.py")
"""The layers whose code can end up in a program."""


def folder() -> Path | None:
    """Where programs are kept, or None if caching is off or the folder is not the user's alone."""
    settings = jax.config.values
    if not settings["jax_enable_compilation_cache"] or "://" in (settings["jax_compilation_cache_dir"] or ""):
        return None
    try:
        parent = settings["jax_compilation_cache_dir"] or os.environ.get("XDG_CACHE_HOME")
        path = Path(parent or Path.home() / ".cache") / "metamob_bayes"
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        found = path.stat()
    except (OSError, RuntimeError):
        return None
    # Loading a program runs it, so nobody else may be able to put one there.
    shared = os.name == "posix" and (found.st_uid != os.getuid() or found.st_mode & 0o022)
    return None if shared else path


def load(description: str, device: jax.Device) -> Compiled | None:
    """The program saved under `description`, if there is an intact one."""
    path = _path(description, device)
    if path is None:
        return None
    try:
        content = path.read_bytes()
        path.touch()
    except OSError:
        return None
    digest, body = content[:32], content[32:]
    if hashlib.sha256(body).digest() != digest:
        return None
    code, inputs, outputs = pickle.loads(body)
    if b"lapack_" in code:
        # JAX binds LAPACK only when it lowers a call to it. Unbound, the program would crash the process.
        jax.jit(jax.lax.linalg.cholesky).lower(np.eye(2, dtype=np.float32))
    with _without_false_alarm():
        return serialize_executable.deserialize_and_load(code, inputs, outputs, device.client, [device])


def save(description: str, device: jax.Device, program: Compiled) -> None:
    """Save atomically, then drop the least recently used programs past `MAX_BYTES`."""
    path = _path(description, device)
    if path is None:
        return
    body = pickle.dumps(serialize_executable.serialize(program))
    # A full disk costs the next process a compilation, and nothing else.
    with contextlib.suppress(OSError):
        with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".program", delete=False) as file:
            file.write(hashlib.sha256(body).digest() + body)
        Path(file.name).replace(path)
        kept = 0
        for other in sorted(path.parent.glob("*.program"), key=lambda entry: -entry.stat().st_mtime):
            kept += other.stat().st_size
            if kept > MAX_BYTES:
                other.unlink()


@contextlib.contextmanager
def _without_false_alarm() -> Iterator[None]:
    """XLA takes its own tuning flags for missing processor features, and logs two screens about each load."""
    jaxlib.utils.absl_set_min_log_level(3)
    try:
        yield
    finally:
        jaxlib.utils.absl_set_min_log_level(int(os.environ.get("TF_CPP_MIN_LOG_LEVEL", "1")))


def _path(description: str, device: jax.Device) -> Path | None:
    parent = folder()
    if parent is None:
        return None
    key = repr((description, device.device_kind, device.id, device.client.platform_version, _environment()))
    return parent / f"{hashlib.sha256(key.encode()).hexdigest()}.program"


@functools.cache
def _environment() -> tuple[object, ...]:
    """All else that a program depends on. Machine code is for one processor, and homes are often shared."""
    source = hashlib.sha256()
    package = Path(__file__).parent.parent
    for file in sorted(file for pattern in _TRACED for file in package.glob(pattern)):
        source.update(file.read_bytes())
    processor = platform.node(), platform.machine(), np.show_config("dicts").get("SIMD Extensions")
    versions = platform.python_version(), jax.__version__, jaxlib.version.__version__
    return source.hexdigest(), processor, versions, os.environ.get("XLA_FLAGS")
