"""What is recorded of a collective, whether a wrapper or compiled code reports it."""

from collections.abc import Sequence

from lockstep._tensors import Tensor
from lockstep.taps.groups import Ranks
from lockstep.taps.layers import Layer
from lockstep.taps.recorder import PADDED, Place, Tap
from lockstep.taps.tapper import Tapper, tapper


def _admit(role: str, ranks: Ranks, tensor: Tensor) -> Layer | None:
    """The collective's layer, if it may be of the group. While that is unknown, it is a clue."""
    outside = Layer("", "model" if tapper.is_served else "between steps", "block")
    layer = tapper.last_compiled or (tapper.calls[-1] if tapper.calls else outside)
    recorder = tapper.recorder
    if recorder is None or not layer.kind or len(ranks) < 2:
        return None
    if role and tapper.is_in_step and recorder.group is None:
        tapper.guess.count(ranks, tensor)
        if tapper.guess.is_certain:
            tapper.join_guessed_group()
    if recorder.group is None:
        return layer if tapper.guess.has_candidate else None
    return layer if len(recorder.group) > 1 and recorder.group.issubset(ranks) else None


def _begin_aside(role: str, layer: Layer) -> bool:
    """Ranks wait for a server's next request in a broadcast, so that is no part of any step."""
    return bool(role) and tapper.begin_step(layer.name, "begin-aside")


def issue(what: str, role: str, members: Sequence[int], sent: Tensor, is_async: bool) -> bool:
    """Before a collective. `role` is its result's, or empty if that only one rank has made.

    True if it has begun an aside, which shows a rank that waits between two steps.
    """
    ranks = tuple(sorted(members))
    if not (layer := _admit(role, ranks, sent)):
        return False
    if not tapper.is_tapping:
        return not is_async and _begin_aside(role, layer)
    if tapper.calls:
        tapper.calls[0].is_joint = True
        tapper.calls[-1].has_whole_weights = False  # A norm of a shard sums its statistics.
    if is_async or tapper.is_fine(layer):
        role = "scattered" if is_async and role == "scattered" else "issued"
        place = Place(layer.model, layer.name, f"{what} call", role, ranks=ranks)
        tapper.write([Tap(place, sent, PADDED, False)])
    return False


def deliver(what: str, role: str, members: Sequence[int], results: Sequence[Tensor]) -> None:
    """After a collective. Compiled code calls only this."""
    ranks = tuple(sorted(members))
    if not (results and (layer := _admit(role, ranks, results[0]))):
        return
    if role == "scattered":
        Tapper.has_scattered = True
    is_aside = not tapper.is_tapping and _begin_aside(role, layer)
    if tapper.is_tapping:
        named = {
            what if len(results) == 1 else f"{what}, part {at}": one
            for at, one in enumerate(results)
        }
        tapper.write(tapper.taps_at(layer, role or "shared", named, PADDED, ranks))
    if is_aside:
        tapper.end_step()
