"""Trains any method of pllkit.methods."""

import argparse
import ast

import harness
import recipe

from pllkit import methods


def setting(text):
    """Read ``name=value``. A value is a Python literal, or a bare word."""
    name, equals, value = text.partition("=")
    if not (name and equals and value):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form name=value")
    is_word = value.isidentifier() and value not in ("True", "False", "None")
    try:
        return name, value if is_word else ast.literal_eval(value)
    except SyntaxError as error:
        raise argparse.ArgumentTypeError(f"{value!r} is neither a word nor a Python literal") from error


def main(argv=None):
    flags = harness.parser(__doc__)
    add = flags.add_argument
    add("--method", choices=methods.names(), default="proden", help="what to train")
    add("--set", type=setting, nargs="+", action="extend", default=[], metavar="NAME=VALUE", help="its settings")
    add("--recipe", action="store_true", help="with the views and optimisers of recipe.py, and its flags")
    if flags.parse_known_args(argv)[0].recipe:
        recipe.add_flags(flags)
    args = flags.parse_args(argv)
    args.set = dict(args.set)
    run = recipe.Recipe(args) if args.recipe else harness.Run(args)
    return run.train(args.method, **args.set)


if __name__ == "__main__":
    main()
