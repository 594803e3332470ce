"""A vllm.LLM that completes a few prompts, and stores their tokens.

Usage: vllm_offline.py OPTIONS SETTINGS FILE, where the first two are JSON: the LLM's arguments, and
a list of SamplingParams', one for each request.
"""

import json
import sys
from pathlib import Path

import vllm
from servers import PROMPT

if __name__ == "__main__":
    options, settings = map(json.loads, sys.argv[1:3])
    llm = vllm.LLM(**options)
    answers = llm.generate(
        [{"prompt_token_ids": PROMPT[at % 4 :]} for at in range(len(settings))],
        [vllm.SamplingParams(detokenize=False, ignore_eos=True, **each) for each in settings],
        use_tqdm=False,
    )
    Path(sys.argv[3]).write_text(json.dumps([list(one.outputs[0].token_ids) for one in answers]))
