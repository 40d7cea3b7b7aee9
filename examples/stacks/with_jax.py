"""JAX and Optax: a jitted step with the functional losses, and the updater between epochs. Imports no torch."""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
import optax
from sklearn.datasets import load_digits
from tqdm import trange

from pllkit import FredisUpdater, corruption, metrics
from pllkit.functional import candidate_posterior, soft_cross_entropy

optimizer = optax.adam(1e-2)


def forward(params, x):
    return jax.nn.relu(x @ params["hidden"]) @ params["output"]


@jax.jit
def step(params, state, seen, x, mask, index):
    """PRODEN. Its state is one more array: each row's last logits, read through the current mask."""

    def loss(params):
        logits = forward(params, x)
        return soft_cross_entropy(logits, candidate_posterior(seen[index], mask)).mean(), logits

    gradients, logits = jax.grad(loss, has_aux=True)(params)
    updates, state = optimizer.update(gradients, state)
    return optax.apply_updates(params, updates), state, seen.at[index].set(logits), jax.nn.softmax(logits)


def main(argv=None):
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--epochs", type=int, default=20)
    flags.add_argument("--seed", type=int, default=0)
    flags.add_argument("--device", help="a JAX platform; by default a GPU where there is one")
    args = flags.parse_args(argv)
    jax.config.update("jax_default_device", jax.devices(args.device)[0])
    rng = np.random.default_rng(args.seed)

    x, labels = load_digits(return_X_y=True)
    x, (train, test) = jnp.asarray(x / 16), np.split(rng.permutation(len(x)), [1440])
    updater = FredisUpdater(corruption.unreliable(labels[train], 10, missing_rate=0.1, flip_rate=0.2, seed=rng))
    print("before:", metrics.ambiguity(updater.candidates, labels[train]))
    params = {"hidden": jnp.asarray(rng.normal(0, 0.15, (64, 128))), "output": jnp.zeros((128, 10))}
    state, seen = optimizer.init(params), jnp.zeros(updater.candidates.shape)

    for _ in trange(args.epochs):
        for index in rng.permutation(len(train)).reshape(-1, 120):
            params, state, seen, probs = step(params, state, seen, x[train[index]], updater.candidates[index], index)
            updater.observe(probs, index)
        updater.step()

    print("after:", metrics.ambiguity(updater.candidates, labels[train]))
    accuracy = float((forward(params, x[test]).argmax(-1) == labels[test]).mean())
    print(f"test accuracy {accuracy:.2%}")
    return accuracy


if __name__ == "__main__":
    main()
