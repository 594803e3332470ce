"""What the oracle holds `tokens`, `ids` and `q` to."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal

from lockstep import _abi


@dataclass(frozen=True)
class Promise:
    """docs/promises.md explains the fields."""

    level: Literal["agree", "sampled", "close", "exact"]
    _: KW_ONLY
    support: int = 32
    id_order: Literal["ascending", "best-first", "any"] = "ascending"
    greedy_q: Literal["zeros", "one-hot", "anything"] = "zeros"
    tolerance: float = 1e-4
    deterministic: bool = False

    def to_c(self) -> _abi.Promise:
        return _abi.Promise(
            _abi.number_of(_abi.LEVELS, self.level, "promise level"),
            self.support,
            _abi.number_of(_abi.ID_ORDERS, self.id_order, "id order"),
            _abi.number_of(_abi.GREEDY_QS, self.greedy_q, "greedy q"),
            self.tolerance,
            self.deterministic,
        )
