"""Running many cases in one job, since importing TensorFlow takes longer than most of them."""

import ast
import importlib
import sys
import traceback
from pathlib import Path

import gangline


def names(module):
    """The cases of a module in this folder, found without importing TensorFlow here."""
    tree = ast.parse(Path(__file__).with_name(f"{module}.py").read_text())
    return [node.name for node in tree.body if getattr(node, "name", "").startswith("case_")]


def run_all(module, chosen, folder):
    """On each rank: return a traceback, or "", for each case up to the first that fails."""
    outcomes = {}
    for name in chosen:
        (folder / name).mkdir(exist_ok=True)
        try:
            getattr(importlib.import_module(module), name)(folder / name)
            outcomes[name] = ""
        except BaseException:
            outcomes[name] = traceback.format_exc()
            print(outcomes[name], file=sys.stderr)
            break  # the ranks may now be out of step
    return outcomes


class Cases:
    """Runs a module's cases on first use, and again from the next one after any failure."""

    def __init__(self, module, folder, chosen=None, **job):
        self._module, self._folder, self._job = module, folder, job
        self._names = chosen or names(module)
        self._outcomes = {}

    def check(self, name):
        if name not in self._outcomes:
            rest = self._names[self._names.index(name) :]
            ranks = gangline.run(
                run_all, (self._module, rest, self._folder), home=self._folder, **self._job
            )
            for case in set.intersection(*map(set, ranks)):
                self._outcomes[case] = "".join(rank[case] for rank in ranks)
        assert not self._outcomes[name], self._outcomes[name]
