"""For torchrun: a random Llama under the tensor parallelism of Transformers. It knows nothing of
Lockstep. Usage: transformers_model.py FOLDER [eager|compiled|graph] [faulty]"""

import os
import sys

import torch
import torch.distributed as dist
from transformers import AutoModelForCausalLM, LlamaConfig


def save(folder):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "vocab_size": 96}
    config = LlamaConfig(num_hidden_layers=2, num_attention_heads=8, **sizes)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)


def forward_in_a_graph(model, ids):
    with torch.cuda.stream(side := torch.cuda.Stream()):
        model(ids, use_cache=False)
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        output = model(ids, use_cache=False)
    return lambda *_, **__: (graph.replay(), output)[-1]


@torch.no_grad()
def main(folder, mode, fault=None):
    if torch.cuda.is_available():  # The ranks may share a GPU.
        os.environ["LOCAL_RANK"] = str(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    model = AutoModelForCausalLM.from_pretrained(folder, tp_plan="auto", dtype=torch.bfloat16)
    ids = torch.tensor([[5, 17, 3]], device=model.device)
    if mode == "eager":  # Steps 0 and 1.
        model.generate(ids, min_new_tokens=2, max_new_tokens=2, do_sample=False)
    run = torch.compile(model, fullgraph=True) if mode == "compiled" else model
    run = forward_in_a_graph(model, ids) if mode == "graph" else run
    for step in range({"eager": 2, "graph": 1}.get(mode, 0), 6):
        if fault and step == 4 and dist.get_rank() == dist.get_world_size() - 1:
            model.model.layers[1].post_attention_layernorm.weight[3] *= 1.01
        logits = run(ids, use_cache=False).logits
        ids.copy_(logits.argmax(-1))
        if dist.get_rank() == 0:
            print("logits", logits.cpu().view(torch.uint8).numpy().tobytes().hex(), flush=True)
    if ids.is_cuda:  # A rank can leave NCCL's barrier, and exit, while its peer needs it there.
        torch.cuda.synchronize()
    dist.barrier(dist.new_group(backend="gloo") if ids.is_cuda else None)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
