"""Which device does a job, and how much of a batch it takes at once."""

import jax

from metamob_bayes.errors import InputError

_CPU_BYTES = 2**28
_SHARE_OF_CARD = 0.5


def find_device(name: str | None, *, large_batch: bool = False) -> jax.Device:
    """The device called "cpu" or "gpu". By default, only a large batch goes to a GPU, if there is one."""
    if name not in (None, "cpu", "gpu"):
        raise InputError(f"device={name!r} is not known. Use 'cpu' or 'gpu'.")
    if name is None and large_batch and jax.default_backend() == "gpu":
        name = "gpu"
    try:
        return jax.devices(name or "cpu")[0]
    except RuntimeError:
        if name is None:
            return jax.devices()[0]
        raise InputError(
            f"The device {name!r} was asked for, but JAX finds none. Use 'cpu', or install JAX's "
            "CUDA build (the package's 'cuda' extra) on a machine with an NVIDIA card."
        ) from None


def is_parallel(device: jax.Device) -> bool:
    """Whether it does a batch's members side by side, and not one after another."""
    return bool(device.platform != "cpu")


def memory_for_batches(device: jax.Device) -> int:
    """In bytes. Only accelerators report their memory."""
    statistics = device.memory_stats()
    return int(_SHARE_OF_CARD * statistics["bytes_limit"]) if statistics else _CPU_BYTES
