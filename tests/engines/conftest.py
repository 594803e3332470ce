import os
from pathlib import Path

import pytest

HERE = Path(__file__).parent
# As `pip install` declares them, and a fault of the tests' own.
PLUG_INS = """[vllm.general_plugins]
lockstep = lockstep.engines:attach_to_vllm
[sglang.srt.plugins]
lockstep = lockstep.engines:attach_to_sglang
fault = sglang_fault:register
"""


@pytest.fixture(autouse=True)
def on_loopback_in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = {
        "VLLM_NO_USAGE_STATS": "1",
        "DO_NOT_TRACK": "1",
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "VLLM_CPU_OMP_THREADS_BIND": "nobind",
        "OMP_NUM_THREADS": "1",
        "VLLM_CACHE_ROOT": tmp_path / "cache",
        "XDG_STATE_HOME": tmp_path / "state",
        "PYTHONPATH": f"{HERE}:{tmp_path}:{os.environ.get('PYTHONPATH', '')}",
        "SGLANG_HOST_IP": "127.0.0.1",
        "SGLANG_CACHE_DIR": tmp_path / "cache",
        "SGLANG_USE_CPU_ENGINE": "1",
        "SGLANG_CPU_OMP_THREADS_BIND": "0|1",
        "SGLANG_NCCL_SO_PATH": "none",
    }
    (about := tmp_path / "plug_ins-1.dist-info").mkdir()
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: plug-ins\nVersion: 1\n")
    (about / "entry_points.txt").write_text(PLUG_INS)
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))


def random_model(kind, folder, seed=0, **more):
    """Random weights, and four heads."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(seed)
    sizes = {"hidden_size": 256, "intermediate_size": 512, "vocab_size": 512}
    config = AutoConfig.for_model(kind, num_hidden_layers=2, num_attention_heads=4, **sizes, **more)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    return random_model("llama", tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="session")
def qwen(tmp_path_factory):
    """vLLM 0.36 has code of its own for this, and runs a Llama through that of transformers."""
    folder = tmp_path_factory.mktemp("qwen")
    return random_model("qwen3", folder, num_key_value_heads=4, head_dim=64)


@pytest.fixture(scope="session")
def other_qwen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("other_qwen")
    return random_model("qwen3", folder, seed=1, num_key_value_heads=4, head_dim=64)
