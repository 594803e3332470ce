"""An engine's tokens reach `exec` with their drafts' q, in each form that an engine has it in."""

import pytest
from support import finding
from tapped import script, tap

pytestmark = pytest.mark.torch

ACCEPTS_EVERY_DRAFT = """import torch
from lockstep.taps.tokens import Request, Rows, TokenSender
torch.manual_seed(0)
torch.nn.LayerNorm(4)(torch.ones(1, 4))
sender, batch, depth = TokenSender(0), 200, 2
logits, draft_logits = torch.randn(batch, depth + 1, 16), torch.randn(batch * depth, 16)
q = (draft_logits / 0.35).softmax(-1)
drafts = q.argmax(-1) if "{form}" == "tokens" else q.multinomial(1)[:, 0]
bonus = (logits[:, -1] / 0.7).softmax(-1).multinomial(1)
rows = [
    Rows(Request(at, 0.7, 0, 1, 0), at, slice(3 * at, 3 * at + 3), slice(2 * at, 2 * at + 2))
    for at in range(batch)
]
sender.begin(0, rows, logits.flatten(0, 1))
sender.add_drafts(*{{"q": [q], "logits": [draft_logits, 0.5], "tokens": [drafts]}}["{form}"])
sender.end(torch.cat([drafts.view(batch, depth), bonus], 1))
"""


@pytest.mark.parametrize("form", ["q", "logits", "tokens"])
def test_a_fault_that_only_q_can_explain_is_named(form):
    report = tap(script(ACCEPTS_EVERY_DRAFT.format(form=form)), expect=1).report
    assert finding(report, "lossless").message.endswith("every draft was accepted")
