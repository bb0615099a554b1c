"""One counter for every registration, by which whatever was resolved earlier is known stale."""


class RegistryVersion:
    number = 0

    @classmethod
    def advance(cls) -> None:
        cls.number += 1
