"""vLLM's GPU worker, for ranks that may share a GPU.

If TEST_BAD_STEP is set, one weight of the last rank changes before that step. If
TEST_ACCEPTS_ALL is, every draft is accepted.
"""

import os

import torch
from vllm.platforms import current_platform
from vllm.v1.sample.ops import topk_topp_triton
from vllm.v1.worker import gpu_worker


class Worker(gpu_worker.Worker):
    is_serving = False
    steps = 0

    def init_device(self):
        parallel, gpus = self.parallel_config, torch.cuda.device_count()
        if gpus < parallel.world_size:
            parallel.assigned_physical_gpu_ids = [
                current_platform.device_id_to_physical_device_id(rank % gpus)
                for rank in range(parallel.world_size)
            ]
            # That kernel would wait for the whole card, while a peer waits for it in NCCL.
            topk_topp_triton.FILTER_OPTS["launch_cooperative_grid"] = False
            topk_topp_triton.capacity = lambda *_: 8
        super().init_device()

    def execute_model(self, scheduler_output):
        is_last = self.rank == self.parallel_config.world_size - 1
        if self.is_serving and scheduler_output.total_num_scheduled_tokens > 0:
            if is_last and os.environ.get("TEST_BAD_STEP") == str(self.steps):
                norm = self.get_model().model.layers[1].post_attention_layernorm
                norm.weight.data[7] *= 1.5
            self.steps += 1
        return super().execute_model(scheduler_output)

    def compile_or_warm_up_model(self):
        times = super().compile_or_warm_up_model()
        self.is_serving = True
        if "TEST_ACCEPTS_ALL" in os.environ:
            sampler = self.model_runner.rejection_sampler
            rates = torch.ones(sampler.num_speculative_steps, device=self.device)
            sampler.synthetic_conditional_rates = rates
        return times
