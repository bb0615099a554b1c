"""The call of a host primitive that has a native rule for its arguments."""

from collections.abc import Callable, Sequence
from typing import Any

from rules.backends.arrays import Array
from rules.core.calls.call import Call, Flags
from rules.core.dispatch.tables import Declined
from rules.core.host.calls import HostCall


class HostsTurn(Exception):
    """Every native rrule has returned `NotImplemented`, and the host has an rrule."""


class NativeCall(HostCall):
    """An ordinary `Call` until the native rrules decline, and from then on a `HostCall`.

    Its table raises `HostsTurn` in place of running the host's rrule. Run as an ordinary rule, that
    would make a call to the host for each cotangent.
    """

    __slots__ = ("can_restart", "keeps_work")

    def applied(self, apply: Callable[..., Any], arrays: Sequence[Array], on_host: bool) -> Any:
        """`apply(self, arrays)`, begun again after a decline: adapters treat host calls apart."""
        self.keeps_work, self.can_restart = on_host, True
        try:
            return apply(self, arrays)
        except HostsTurn:
            pass
        finally:
            self.can_restart = False
        return apply(self, arrays)

    def rrule(self, arrays: Sequence[Array], is_eager: bool = False) -> tuple[list[Array], Any]:
        if not self.keeps_work:
            try:
                return Call.rrule(self, arrays)
            except HostsTurn:
                self.keeps_work = True
                if self.can_restart:
                    raise
        return super().rrule(arrays)

    def pull(self, pullback: Any, cotangents: Sequence[Any], wanted: Flags) -> list[Any]:
        is_kept = type(pullback) is tuple and len(pullback) == 3
        return (HostCall if is_kept else Call).pull(self, pullback, cotangents, wanted)

    def push(self, arrays: Sequence[Array], tangents: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        self.can_restart = False
        try:
            return Call.push(self, arrays, tangents)
        except Declined as error:
            if error.function is not self.table.function or not self.keeps_work:
                raise
        return super().push(arrays, tangents)  # The host transposes its rrule.
