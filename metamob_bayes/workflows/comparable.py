"""Whether other data ask the question that a model answered."""

from metamob_bayes.data import IPD
from metamob_bayes.data.labels import cells_of, positions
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
    if own.event_label is not None and positions([own.event_label], [str(new.event_label)]) != [0]:
        column = new._coded.frame[new.roles.response]
        if any(position == 0 for position in positions(cells_of(column).values, [own.event_label])):
            raise InputError(
                f"The new data's event is {new.event_label!r}, and the model's is {own.event_label!r}. "
                f"Make the new IPD with event_value={own.event_label!r}."
            )
    if (new.roles.offset, new.roles.exposure) != (own.roles.offset, own.roles.exposure):
        raise InputError(
            f"Make the new IPD with the model's offset={own.roles.offset!r} and exposure={own.roles.exposure!r}."
        )
