"""A counter that every registration advances, so that cached dispatch can tell it is stale."""


class RegistryVersion:
    number = 0

    @classmethod
    def advance(cls) -> None:
        cls.number += 1
