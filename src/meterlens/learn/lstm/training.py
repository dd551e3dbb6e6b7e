"""Training, with early stopping."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from meterlens.learn.lstm.encoding import Encoded, fit_encoding
from meterlens.learn.lstm.extra import jax, jnp, optax
from meterlens.learn.lstm.fitted import FittedNetwork, head_outputs, log_probabilities
from meterlens.learn.lstm.network import Network
from meterlens.learn.lstm.settings import Settings
from meterlens.runtime import progress

OWN_HEAD_WEIGHT = 0.3
_STEPS_A_CALL = 16  # whatever the number of rows, so that one compiled function serves them all
_FEWEST_STEPS_AN_EPOCH = 8
_LONGEST_MEMORY = 0.99  # of the running average of the weights
_SMALLEST_GAIN = 2e-4
# Encoded inputs hold no NaN for tanh's clamp to preserve, and wide vectors are used where the CPU has them.
_COMPILING = {"xla_cpu_enable_fast_min_max": True, "xla_cpu_prefer_vector_width": 512}


@dataclass(frozen=True)
class Training:
    fitted: FittedNetwork
    validation_losses: list[float]  # one an epoch


class _State(NamedTuple):
    network: Network
    averaged: Network  # smoother than the last step's weights, and what is kept
    optimiser: Any
    steps: Any


def train_network(
    histories: NDArray[np.float32],
    labels: NDArray[np.integer],
    classes: int,
    settings: Settings,
    seed: int,
    groups: NDArray | None = None,
) -> Training:
    """`labels` count from 0. Rows of one group, such as a customer at several dates, are validated together."""
    rng = np.random.default_rng(seed)
    held_out = _held_out(np.arange(len(labels)) if groups is None else groups, settings.validation_fraction, rng)
    encoding = fit_encoding(histories[~held_out], settings.bins)
    learning, checking = encoding.apply(histories[~held_out]), encoding.apply(histories[held_out])
    best = Network(histories.shape[2], encoding.channels, classes, settings, rng)
    losses: list[float] = []
    trained = islice(epochs(best, learning, labels[~held_out], settings, rng), settings.max_epochs)
    for network in progress.tracked(trained, "Training the network", settings.max_epochs):
        if held_out.any():
            joint = log_probabilities(head_outputs(network, checking)[0], classes)
            losses.append(-float(joint[np.arange(len(joint)), labels[held_out]].mean()))
        if not losses or losses[-1] == min(losses):
            best = network
        if _has_stalled(losses, settings.patience):
            break
    return Training(FittedNetwork(settings, classes, encoding, jax.device_get(best)), losses)


def epochs(
    network: Network, encoded: Encoded, labels: NDArray[np.integer], settings: Settings, rng: np.random.Generator
) -> Iterator[Network]:
    """The network after each pass over the rows, without end. Too few rows to fill some batches pass several times."""
    state = _State(network, network, _optimiser(settings.learning_rate).init(network), np.float32(0))
    steps = max(_FEWEST_STEPS_AN_EPOCH, -(-len(labels) // settings.batch_size))
    while True:
        order = rng.permutation(len(labels))
        for first in range(0, steps, _STEPS_A_CALL):
            positions = first * settings.batch_size + np.arange(_STEPS_A_CALL * settings.batch_size)
            rows = order[positions % len(order)].reshape(_STEPS_A_CALL, -1)
            batches = encoded.take(rows), labels[rows].astype(np.int32)
            state = _take_steps(state, batches, min(_STEPS_A_CALL, steps - first), settings.learning_rate)
        yield jax.block_until_ready(state.averaged)


def _held_out(groups: NDArray, fraction: float, rng: np.random.Generator) -> NDArray[np.bool_]:
    names, group_of_row = np.unique(groups, return_inverse=True)
    return (rng.permutation(len(names)) < int(fraction * len(names)))[group_of_row]


def _has_stalled(losses: list[float], patience: int) -> bool:
    return 0 < patience < len(losses) and min(losses[-patience:]) > min(losses[:-patience]) - _SMALLEST_GAIN


def _optimiser(learning_rate: float) -> optax.GradientTransformation:
    # As one flat vector, the update is a few operations instead of a few for every layer.
    return optax.flatten(optax.chain(optax.clip_by_global_norm(1.0), optax.adam(learning_rate)))


def _loss(network: Network, batch: Encoded, labels: jax.Array) -> jax.Array:
    outputs = network(batch)
    if outputs.shape[-1] == 1:
        errors = (outputs[..., 0] - labels) ** 2
    else:
        errors = -(jax.nn.log_softmax(outputs) * jax.nn.one_hot(labels, outputs.shape[-1])).sum(axis=-1)
    return errors[0].mean() + OWN_HEAD_WEIGHT * errors[1:].mean(axis=1).sum()


@partial(jax.jit, static_argnames="learning_rate", compiler_options=_COMPILING)
def _take_steps(state: _State, batches: tuple[Encoded, NDArray], steps: int, learning_rate: float) -> _State:
    def step(index: jax.Array, state: _State) -> _State:
        gradient = jax.grad(_loss)(state.network, *jax.tree.map(lambda part: part[index], batches))
        updates, optimiser = _optimiser(learning_rate).update(gradient, state.optimiser)
        network = optax.apply_updates(state.network, updates)
        memory = jnp.minimum(_LONGEST_MEMORY, state.steps / (state.steps + 9))
        return _State(
            network, optax.incremental_update(network, state.averaged, 1 - memory), optimiser, state.steps + 1
        )

    return jax.lax.fori_loop(0, steps, step, state)
