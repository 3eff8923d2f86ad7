"""The mathematical objects that a method's parts describe."""

from mwee_dask.job.settings.method import Method
from mwee_dask.layout import Layout
from mwee_dask.maths.penalties import make_penalty
from mwee_dask.maths.prepare.noise import NoiseModel
from mwee_dask.maths.solve.losses import Loss
from mwee_dask.maths.solve.penalty import Penalty


def noise_of(method: Method, layout: Layout) -> NoiseModel:
    part = method.preparation
    return NoiseModel(part.noise, layout, part.window, "never" if method.affine else part.normalise)


def loss_of(method: Method) -> Loss:
    return Loss.named(method.loss.name, method.loss.width_rule, method.loss.kernel_width or 1)


def penalty_of(method: Method) -> Penalty:
    return make_penalty(method.penalty.name or "l1", affine=method.affine, **method.penalty.as_options())
