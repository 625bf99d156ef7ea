"""Case registration, and the exception for a failed case."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from .probe import Probe

Row = TypeVar("Row")
Check = Callable[["Probe"], None]


class CheckFailure(Exception):
    """The server did something that the case does not accept."""

    def __init__(self, request: bytes, expected: str, actual: str) -> None:
        super().__init__(expected)
        self.request, self.expected, self.actual = request, expected, actual


@dataclass(frozen=True)
class Case:
    name: str
    reference: str
    check: Check

    @property
    def reference_kind(self) -> str:
        """The reference without its detail: "RFC", "project rule", ..."""
        return "RFC" if self.reference.startswith("RFC") else self.reference.partition(":")[0]


CASES: dict[str, Case] = {}


def case(name: str, reference: str) -> Callable[[Check], Check]:
    """Register the decorated function as one case."""

    def register(check: Check) -> Check:
        if name in CASES:
            raise ValueError(f"two cases are named {name}")
        CASES[name] = Case(name, reference, check)
        return check

    return register


def case_with_rows(
    name: str, reference: str, rows: Mapping[str, Row]
) -> Callable[[Callable[[Probe, Row], None]], None]:
    """Register one case that runs the decorated function on every row."""

    def register(check: Callable[[Probe, Row], None]) -> None:
        @case(name, reference)
        def _(probe: Probe) -> None:
            for key, row in rows.items():
                try:
                    check(probe, row)
                except CheckFailure as failure:
                    failure.expected += f" [{key}]"
                    raise

    return register


def case_per_row(
    prefix: str, reference: str, rows: Mapping[str, Row]
) -> Callable[[Callable[[Probe, Row], None]], None]:
    """Register the decorated function once per row, as `prefix` + the row's key."""

    def register(check: Callable[[Probe, Row], None]) -> None:
        def bind(row: Row) -> Check:
            return lambda probe: check(probe, row)

        for key, row in rows.items():
            case(prefix + key, reference)(bind(row))

    return register
