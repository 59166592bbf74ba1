"""`load`: a model file as an object that answers for states."""

from tdoffline.api.results import ModelResult
from tdoffline.data.models import read_model
from tdoffline.data.output import PathLike


def load(path: PathLike) -> ModelResult:
    """Read the model at `path`. Ask it with `act`, `value_of` or `predict`."""
    return ModelResult(**vars(read_model(path)))
