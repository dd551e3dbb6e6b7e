"""An LSTM's pass along a sequence, and its gradient.

The gradient is written out because JAX's own keeps a dozen arrays for every step, where two are enough. Arrays are
features × batch, so that each gate is one contiguous block.
"""

from meterlens.learn.lstm.extra import jax, jnp


@jax.custom_vjp
def last_output(weights: jax.Array, steps: jax.Array, present: jax.Array) -> jax.Array:
    """Units × batch. A step that is not present leaves the state as it was.

    `weights` lead from a step's inputs, a constant 1 and the last output to the input, forget, candidate and output
    gates. `steps` is steps × inputs × batch, and `present` is steps × batch.
    """
    return _forward(weights, steps, present)[0]


def _gates(sums: jax.Array) -> tuple[jax.Array, ...]:
    """One tanh serves all four, since the sigmoid of x is (1 + tanh(x / 2)) / 2."""
    admit, keep, candidate, show = jnp.split(jnp.tanh(sums), 4)
    return 0.5 + 0.5 * admit, 0.5 + 0.5 * keep, candidate, 0.5 + 0.5 * show


def _forward(weights: jax.Array, steps: jax.Array, present: jax.Array) -> tuple[jax.Array, tuple]:
    units, ones = len(weights) // 4, jnp.ones((1, steps.shape[2]))
    halved = weights * jnp.repeat(jnp.array([0.5, 0.5, 1, 0.5]), units)[:, None]

    def advance(state: tuple, step: tuple) -> tuple[tuple, tuple]:
        (output, cell), (inputs, counts) = state, step
        joined = jnp.concatenate([inputs, ones, output])
        sums = halved @ joined
        admit, keep, candidate, show = _gates(sums)
        new_cell = jnp.where(counts, keep * cell + admit * candidate, cell)
        return (jnp.where(counts, show * jnp.tanh(new_cell), output), new_cell), (joined, sums, cell)

    blank = jnp.zeros((units, steps.shape[2]))
    (output, _), kept = jax.lax.scan(advance, (blank, blank), (steps, present))
    return output, (weights, present, kept)


def _backward(saved: tuple, by_last_output: jax.Array) -> tuple:
    """Each `by_x` is the loss's gradient with respect to x."""
    weights, present, kept = saved
    units, backwards = len(by_last_output), weights.T

    def retreat(state: tuple, step: tuple) -> tuple[tuple, jax.Array]:
        (by_output, by_cell, by_weights), (counts, (joined, sums, last_cell)) = state, step
        admit, keep, candidate, show = _gates(sums)
        shown = jnp.tanh(keep * last_cell + admit * candidate)
        through_output = jnp.where(counts, by_output, 0)
        through_cell = jnp.where(counts, by_cell + by_output * show * (1 - shown**2), 0)
        by_gates = jnp.concatenate(
            [
                through_cell * candidate * admit * (1 - admit),
                through_cell * last_cell * keep * (1 - keep),
                through_cell * admit * (1 - candidate**2),
                through_output * shown * show * (1 - show),
            ]
        )
        # A product of its own, which the compiler drops where the inputs are not learned.
        by_inputs = backwards[: -units - 1] @ by_gates
        by_output = jnp.where(counts, backwards[-units:] @ by_gates, by_output)
        by_cell = jnp.where(counts, through_cell * keep, by_cell)
        return (by_output, by_cell, by_weights + by_gates @ joined.T), by_inputs

    start = by_last_output, jnp.zeros_like(by_last_output), jnp.zeros_like(weights)
    (_, _, by_weights), by_steps = jax.lax.scan(retreat, start, (present, kept), reverse=True)
    return by_weights, by_steps, None


last_output.defvjp(_forward, _backward)
