"""SGLang's kernels have no CPU wheel. With this it imports, and takes its PyTorch paths.

Its speculation has no such paths, so the functions here stand in for the kernels of a chain of
drafts. They know no trees. SGLang passes them more than they need, mostly by position.
"""

import torch


def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)

    def missing(*_, **__):
        raise NotImplementedError(f"sgl_kernel.{name}")

    return missing


def _attend(queries, keys, values, slots, scale):
    """The queries are those of the last of one request's slots."""
    sees = torch.ones(len(queries), len(slots), dtype=torch.bool).tril(len(slots) - len(queries))
    by_head = (one.transpose(0, 1) for one in (queries, keys[slots], values[slots]))
    attention = torch.nn.functional.scaled_dot_product_attention
    return attention(*by_head, sees, scale=scale, enable_gqa=True).transpose(0, 1)


def _extend_attention(queries, _new_keys, _new_values, out, keys, values, *more):
    _, _, table, requests, lengths, counts, starts, _, scale, *_ = more
    for request, length, count, start in zip(requests, lengths, counts, starts, strict=True):
        new = slice(start, start + count)
        out[new] = _attend(queries[new], keys, values, table[request, :length], scale)


def _decode_attention(queries, keys, values, _key_scale, _value_scale, out, *more):
    new_keys, new_values, new_slots, _, table, requests, lengths, scale, *_ = more
    keys[new_slots], values[new_slots] = new_keys, new_values
    for row, (request, length) in enumerate(zip(requests, lengths, strict=True)):
        out[row] = _attend(queries[row, None], keys, values, table[request, :length], scale)[0]


torch.ops.sgl_kernel.extend_attention_cpu = _extend_attention
torch.ops.sgl_kernel.decode_attention_cpu = _decode_attention


def build_draft_decode_metadata_cpu(table, requests, *_):
    return table[requests]


def assign_extend_cache_locs_cpu(requests, table, starts, ends, out, _width):
    spans = zip(requests, starts, ends, strict=True)
    out.copy_(torch.cat([table[request, start:end] for request, start, end in spans]))


def assign_draft_cache_locs_contiguous_cpu(requests, table, lengths, out, width, _branches, steps):
    assign_extend_cache_locs_cpu(requests, table, lengths, lengths + steps, out, width)


def build_tree_kernel_efficient_cpu(_parents, _picks, lengths, _mask, positions, nodes, *more):
    children, _siblings, branches, *_ = more
    assert branches == 1
    depths = torch.arange(nodes.shape[1])
    positions.copy_((lengths[:, None] + depths).flatten())
    nodes.copy_(torch.arange(nodes.numel()).view_as(nodes))
    children[:, :-1] = depths[1:]


def verify_tree_greedy_cpu(
    *, predicts, accept_index, accept_token_num, candidates, retrive_index, target_predict, **_
):
    accept_token_num.copy_((candidates[:, 1:] == target_predict[:, :-1]).cumprod(1).sum(1))
    is_emitted = torch.arange(candidates.shape[1]) <= accept_token_num[:, None]
    accept_index.copy_(retrive_index.where(is_emitted, -1))
    predicts.copy_(target_predict.where(is_emitted, 0).flatten())


def fill_bonus_tokens_cpu(tokens, counts, out, width):
    out.copy_(tokens.view(-1, width)[torch.arange(len(counts)), counts - 1])


def assign_req_to_token_pool_cpu(requests, table, starts, ends, slots, _width):
    parts = slots.split((ends - starts).tolist())
    for request, start, end, part in zip(requests, starts, ends, parts, strict=True):
        table[request, start:end] = part


def copy_all_layer_kv_cache_cpu(_caches, _strides, targets, sources):
    assert torch.equal(targets, sources)  # Only a warm-up calls it for a chain.
