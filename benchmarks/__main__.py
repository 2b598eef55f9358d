"""Prints the figures in docs/ as Markdown tables."""

import argparse
import importlib

NAMES = (
    "kernel",
    "latency",
    "viewer",
    "interfaces",
    "settling",
    "accuracy",
    "morphology",
    "memory",
    "soak",
    "scan",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="|".join(NAMES), help="by default, all")
    for name in parser.parse_args().names or NAMES:
        if name not in NAMES:
            parser.error(f"there is no benchmark {name!r}")
        module = importlib.import_module(f"benchmarks.{name}")
        print(f"\n## {module.__doc__}", flush=True)
        module.main()
