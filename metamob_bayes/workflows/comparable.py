"""Whether other data ask the question that a model answered."""

from metamob_bayes.data import IPD
from metamob_bayes.data.labels import positions
from metamob_bayes.errors import InputError


def require_comparable(own: IPD, new: IPD) -> None:
    if new.family != own.family:
        raise InputError(
            f"The new outcome {new.roles.outcome!r} is {new.family}, and the model's is {own.family}. "
            f"Make the new IPD with family={own.family!r}."
        )
    if positions([new.arms.control], own.arms.treated_labels) != [None]:
        raise InputError(
            f"The new data's control, {new.arms.control!r}, is a treated arm in the model, which would turn every "
            f"effect round. Make the new IPD with control={own.arms.control!r}."
        )
