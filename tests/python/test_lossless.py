"""`lockstep lossless`: tokens that were recorded from any sampler."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import NATIVE, run

RANDOM = np.random.default_rng(0)
LOGITS = RANDOM.exponential(1.2, (400, 100)).astype(np.float32)


def tokens_from(logits, draws=30, top_k=100, top_p=1.0):
    """Top-k, and then top-p."""
    ranked = -np.sort(-np.exp(logits.astype(np.float64)))[:, :top_k]
    is_kept = ranked.cumsum(-1) - ranked < top_p * ranked.sum(-1, keepdims=True)
    least = np.log(np.where(is_kept, ranked, np.inf).min(-1, keepdims=True)) - 1e-9
    noise = np.random.default_rng(1).gumbel(size=(len(logits), draws, 100))
    return (np.where(logits >= least, logits, -np.inf)[:, None] + noise).argmax(-1)


def lossless(*options, expect=0, **tensors):
    np.savez("tokens.npz", **{"logits": LOGITS, "tokens": tokens_from(LOGITS), **tensors})
    return run(NATIVE, "lossless", "tokens.npz", "--out=run", *options, expect=expect)


def test_a_right_sampler_passes_with_a_bound():
    tokens = tokens_from(LOGITS / 0.7, top_k=20, top_p=0.9)
    tokens[::2, 20:] = -1
    by_options = lossless("--temperature=0.7", "--top-k=20", "--top-p=0.9", tokens=tokens)
    summary = by_options.report.data["lossless"]
    assert 9900 < summary["tokens"] <= 10000
    assert 0.02 < summary["bound"] <= 0.05
    assert f"in {summary['tokens']:,} tokens" in by_options.out

    settings = {"temperature": np.full(400, 0.7), "top_k": 20, "top_p": [0.9], "min_p": 0}
    in_file = lossless(tokens=tokens.astype(np.int16), step=3, **settings)
    assert in_file.report.data["lossless"] == summary
    assert "these tensors are ignored: 'step'" in in_file.out


@pytest.mark.parametrize(
    ("options", "check", "cause"),
    [
        (
            ("--top-k=8", "--top-p=0.8", "--filters=top-p,top-k"),
            "lossless",
            "top-p was applied after top-k, not to the whole row",
        ),
        (("--top-k=8", "--top-p=0.8", "--min-p=0.3"), "support", "min-p was left out"),
        (
            ("--top-k=8", "--top-p=0.8", "--temperature=1.5"),
            "lossless",
            "the temperature was left out",
        ),
    ],
)
def test_a_known_cause_is_named(options, check, cause):
    report = lossless(*options, tokens=tokens_from(LOGITS, top_k=8, top_p=0.8), expect=1).report
    assert (report.findings[0].check, report.data["lossless"]["cause"]) == (check, cause)


def test_a_top_p_that_stops_one_token_early_is_named():
    p = np.exp(LOGITS.astype(np.float64))
    ranked = -np.sort(-p)
    kept = np.maximum((ranked.cumsum(-1) <= 0.5 * ranked.sum(-1, keepdims=True)).sum(-1), 1)
    logits = np.where(p >= ranked[np.arange(400), kept - 1, None], LOGITS, -1e4)
    report = lossless("--top-p=0.5", tokens=tokens_from(logits), expect=1).report
    assert report.data["lossless"]["cause"] == "top-p dropped the token that reaches its mass"


def test_a_drafts_q_shows_a_bias_that_the_other_orders_hide():
    """One token in twelve is the draft's, whose errors lean no way."""
    draft = LOGITS + RANDOM.normal(0, 1, LOGITS.shape).astype(np.float32)
    tokens = tokens_from(LOGITS, 48)
    tokens[:, ::12] = tokens_from(draft, 48)[:, ::12]
    assert "the order by q/p" in lossless(tokens=tokens).out.partition("Not checked:")[2]
    assert "laid out by q/p" in lossless(tokens=tokens, draft_logits=draft, expect=1).out


def test_draws_that_repeat_are_found_though_each_follows_p():
    tokens = tokens_from(LOGITS)
    tokens[:, 1::4] = tokens[:, ::4]
    assert "neighbouring positions are not independent" in lossless(tokens=tokens, expect=1).out


def test_a_token_whose_chance_is_denormal_does_not_hide_a_bias():
    logits, tokens, temperature = LOGITS.copy(), tokens_from(LOGITS / 0.8), np.ones(400)
    logits[0], temperature[0], tokens[0] = -7.3, 0.01, -1
    logits[0, 0], tokens[0, 0] = 0, 1
    assert (
        "do not follow p"
        in lossless(logits=logits, tokens=tokens, temperature=temperature, expect=1).out
    )
    assert "the temperature was left out" in lossless("--temperature=0.01", expect=1).out


def test_a_few_tokens_that_are_all_but_impossible_are_found():
    logits = np.where(np.arange(100) < 90, LOGITS, -100)
    tokens = tokens_from(logits)
    lossless(logits=logits, tokens=tokens)
    tokens[::10, 0] = 95
    assert (
        "fell in its least likely 0.0015%" in lossless(logits=logits, tokens=tokens, expect=1).out
    )


def test_greedy_rows_need_no_bound():
    report = lossless("--temperature=0", tokens=LOGITS.argmax(-1)).report
    assert "lossless" not in report.data
    assert "support" in report.data["checks_run"]
    assert "is no argmax" in lossless("--temperature=0", tokens=LOGITS.argmin(-1), expect=1).out


def test_too_few_tokens_are_no_pass():
    outcome = lossless(tokens=tokens_from(LOGITS)[:, 0], expect=2)
    assert "400 sampled tokens give only a bound of 0.18" in outcome.message
    assert "0.05 needs about 7," in outcome.message
    assert json.loads(Path("run/result.json").read_text())["verdict"] == "error"
    lossless("--bound=0.3", tokens=tokens_from(LOGITS)[:, 0])


def test_a_row_that_can_not_be_judged_is_a_finding_unless_it_is_padding():
    logits, tokens = LOGITS.copy(), tokens_from(LOGITS)
    logits[7, 3] = np.nan
    (found,) = lossless(logits=logits, expect=1).report.findings
    assert (found.check, found.row) == ("valid", 7)
    tokens[7] = -100
    lossless(logits=logits, tokens=tokens)
    tokens[9, 2] = 100
    assert "the token 100 is outside" in lossless(tokens=tokens, expect=1).out


@pytest.mark.parametrize(
    ("name", "value"), [("draft_probs", np.nan), ("draft_probs", -1), ("draft_logits", np.inf)]
)
def test_a_draft_that_is_no_distribution_is_a_finding_unless_the_token_had_none(name, value):
    draft = np.full_like(LOGITS, 0.01)
    draft[5], draft[7, 3] = 0, value
    (found,) = lossless(**{name: draft}, expect=1).report.findings
    assert (found.check, found.row) == ("valid", 7)
    lossless(**{name: draft}, bonus=(np.arange(400) == 7).astype(int))


@pytest.mark.parametrize(
    ("options", "tensors", "message"),
    [
        ((), {"tokens": np.zeros(399, int)}, "'tokens' is I64 [399], and must be integers [400"),
        ((), {"tokens": np.zeros(400)}, "must be integers"),
        ((), {"tokens": np.full(400, -1)}, "every token is negative"),
        ((), {"logits": LOGITS[None]}, "must be [N, vocab]"),
        ((), {"draft_probs": LOGITS[:, 1:]}, "'draft_probs' is F32 [400, 99]"),
        ((), {"top_p": np.linspace(0.9, 1.1, 400)}, "in row 200, top-p must be"),
        ((), {"temperature": np.nan}, "a temperature must be 0 or more"),
        (("--temperature=0", "--bound=0.5"), {"tokens": LOGITS.argmax(-1)}, "gives no bound"),
        (("--top-p=0.9",), {"top_p": 0.8}, "it has its own 'top_p'"),
        (("--top-p=0.9", "--filters=top-k"), {}, "top-p is set, but is not among the filters"),
    ],
)
def test_bad_input_is_named(options, tensors, message):
    assert message in lossless(*options, expect=2, **tensors).message


def test_a_list_of_logits_gets_a_short_hint():
    np.savez("rows.npz", **{f"logits.{at}": row for at, row in enumerate(LOGITS)})
    message = run(NATIVE, "lossless", "rows.npz", expect=2).message
    assert " more; join the list of logits into one tensor" in message
    assert len(message) < 300
