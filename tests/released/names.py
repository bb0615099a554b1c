"""`python names.py` checks that nothing which `rules_x` stores names a private module of ours."""

import io
import pickle

import rules_x

from rules import linalg

PUBLIC = {package.__name__ for package in rules_x.PACKAGES}


class Unpickler(pickle.Unpickler):
    def find_class(self, module, name):
        assert module in PUBLIC or module.split(".")[0] not in ("rules", "adapters"), (module, name)
        return super().find_class(module, name)


def subclasses(cls):
    return {cls}.union(*map(subclasses, cls.__subclasses__()))


if __name__ == "__main__":
    private = [c.__name__ for c in subclasses(linalg.Structure) if c.__module__ != "rules.linalg"]
    # Two have no instances of their own, and the last never leaves `eigsh`.
    assert sorted(private) == ["Compound", "Factorized", "ReducedPencil"], private
    kinds = "named", "singletons", "values", "with_slots", "structures", "checkpoint", "Model"
    for kind in kinds:
        Unpickler(io.BytesIO(pickle.dumps(getattr(rules_x, kind)()))).load()
