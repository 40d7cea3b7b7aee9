"""JAX and Optax on a crowd's votes: the targets go into a jitted step, and its predictions come out."""

import argparse

import crowd
import jax
import numpy as np
import optax
from with_jax import forward, optimizer

from pllkit import LabelUpdater


@jax.jit
def step(params, state, x, targets):
    def loss(params):
        logits = forward(params, x)
        return optax.softmax_cross_entropy(logits, targets).mean(), logits

    gradients, logits = jax.grad(loss, has_aux=True)(params)
    updates, state = optimizer.update(gradients, state)
    return optax.apply_updates(params, updates), state, jax.nn.softmax(logits)


def main(argv=None):
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--epochs", type=int, default=20)
    flags.add_argument("--seed", type=int, default=0)
    args = flags.parse_args(argv)
    rng, (x, votes, test_x, test_labels) = np.random.default_rng(args.seed), crowd.make(args.seed)
    params = {"hidden": rng.normal(0, 0.15, (64, 128)), "output": np.zeros((128, 10))}
    state = optimizer.init(params)

    updater = LabelUpdater(votes, source="people")
    for _ in range(args.epochs):
        for index in rng.permutation(len(x)).reshape(-1, 120):
            params, state, probs = step(params, state, x[index], updater.targets[index])
            updater.observe(probs, index)
        print(updater.step())
    return crowd.score(forward(params, test_x), test_labels)


if __name__ == "__main__":
    main()
