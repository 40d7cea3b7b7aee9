"""Where JAX differs from NumPy."""

import jax
import jax.numpy as jnp

from pllkit._backend._base import Array, Backend


class JaxBackend(Backend):
    def on_host(self, x: Array) -> bool:
        return not isinstance(x, jax.core.Tracer) and all(device.platform == "cpu" for device in x.devices())

    def asarray(self, x: Array, like: Array = None) -> Array:
        if isinstance(x, jax.Array):
            return x
        placed = like is not None and not isinstance(like, jax.core.Tracer) and like.committed
        with jax.ensure_compile_time_eval():  # a tracer would be unsafe to cache
            return jnp.asarray(x, device=like.device if placed and len(like.devices()) == 1 else None)

    def constant(self, x: Array) -> Array:
        return jax.lax.stop_gradient(x)

    def sigmoid(self, x: Array) -> Array:
        return jax.nn.sigmoid(x)

    def special(self, name: str, x: Array) -> Array:
        return getattr(jax.scipy.special, name)(x)

    def softmax(self, x: Array) -> Array:
        return jax.nn.softmax(x)

    def matmul(self, x: Array, y: Array) -> Array:
        return jnp.matmul(x, y, precision="highest")


JAX = JaxBackend(jnp)
