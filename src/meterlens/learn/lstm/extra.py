"""The libraries of the `neural` extra, or the message that says how to install them."""

from meterlens.problems import MissingExtraError

try:
    import equinox as eqx
    import jax
    import jax.numpy as jnp
    import optax
    from jax.flatten_util import ravel_pytree
except ImportError as error:
    raise MissingExtraError.of("neural", "The network") from error

__all__ = ["eqx", "jax", "jnp", "optax", "ravel_pytree"]
