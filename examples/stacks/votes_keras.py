"""Keras 3 on a crowd's votes, an epoch at a time. KERAS_BACKEND names the backend; by default it is JAX."""

import argparse
import os

import crowd

from pllkit import LabelUpdater


def main(argv=None):
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--epochs", type=int, default=20)
    flags.add_argument("--seed", type=int, default=0)
    args = flags.parse_args(argv)
    os.environ.setdefault("KERAS_BACKEND", "jax")
    import keras

    keras.utils.set_random_seed(args.seed)
    x, votes, test_x, test_labels = crowd.make(args.seed)
    model = keras.Sequential([keras.layers.Dense(128, "relu"), keras.layers.Dense(10, "softmax")])
    model.compile(keras.optimizers.Adam(1e-2), "categorical_crossentropy")

    updater = LabelUpdater(votes, source="people")
    for _ in range(args.epochs):
        model.fit(x, updater.targets[:], batch_size=120, verbose=0)
        print(updater.step(model.predict(x, batch_size=len(x), verbose=0)))
    return crowd.score(model.predict(test_x, batch_size=len(test_x), verbose=0), test_labels)


if __name__ == "__main__":
    main()
