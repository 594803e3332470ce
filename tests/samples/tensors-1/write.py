"""Writes these samples into the current folder. They hold one input, as the real libraries save it.

Those here are from safetensors 0.8.0, NumPy 2.4.6 and PyTorch 2.16.0.
"""

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch

logits = (np.arange(80).reshape(2, 40) * 7 % 23 - 11) / 4
keys = [[9, 1, 2], [10, 3, 4]]

safetensors.torch.save_file(
    {
        "logits": torch.tensor(logits).bfloat16(),
        "vocab_size": torch.tensor(36, dtype=torch.uint8),
        "live_rows": torch.tensor([2], dtype=torch.int8),
        "temperature": torch.tensor([0.5]),
        "anchor": torch.tensor([3, 5], dtype=torch.int16),
        "keys": torch.tensor(keys, dtype=torch.uint64),
        "mask": torch.tensor([True, False]),
        "scales": torch.ones(3).to(torch.float8_e4m3fn),
        "пусто": torch.zeros(0, 4),
    },
    "torch.safetensors",
    metadata={"format": "pt", "prompt": '你好, "world"\n'},
)

arrays = {
    "logits": logits.astype(np.float16),
    "vocab_size": np.array(36, np.uint16),
    "temperature": np.array(0.5),
    "anchor": np.array([3, 5], np.uint32),
    "keys": np.array(keys, np.int32),
}
safetensors.numpy.save_file(arrays, "numpy.safetensors")
np.savez("stored.npz", **arrays, prompt="text", settings={"top_k": 32})
np.savez_compressed(
    "packed.npz",
    logits=np.asfortranarray(logits.astype(">f4")),
    vocab_size=36,
    temperature=0.5,
    anchor=np.array([3, 4, 5])[::2],
    keys=np.array(keys, ">i2").T.copy().T,
)

np.save("lone.npy", np.asfortranarray(logits.astype(np.float32)))
np.savez("lone.npz", logits.astype(np.float16))
safetensors.torch.save_file({"scores": torch.tensor(logits).half()}, "lone.safetensors")
