# The sizes that change from one inference step to the next, and the recipe for each kind of step.
# A dim's `value` holds in every recipe that does not set it, and may use the dims above it.
dims:
  batch:
    doc: The number of requests in the step.
  seq_len:
    doc: The tokens of each request that the step works on.
  kv_len:
    doc: The capacity of the KV cache.
    value: max_kv_cache_capacity
  select_len:
    doc: The positions of each request whose logits are kept.
    value: 1
  attn_mask_seq_len:
    doc: The length of a speculative attention mask. 1 means plain causal attention.
    value: 1
  rope_batch:
    doc: The first axis of the rotary tables, which all requests share unless the model uses M-RoPE.
    value: batch if mrope else 1
  packed_mask_len:
    doc: The 32-bit words in one row of the attention mask.
    value: ceil_div(attn_mask_seq_len, 32)
  start_index_len:
    doc: The number of KV-cache start offsets. 0 is a real value, and means that the cache is empty.
    value: batch
config:
  max_kv_cache_capacity:
    type: int64
    doc: The most tokens that the KV cache holds for a request.
  mrope:
    type: bool = False
    doc: Whether each request has rotary tables of its own.
  native_ops:
    type: bool = False
    doc: Whether the engine takes start offsets even for an empty cache.
recipes:
  prefill_dims:
    doc: Read `s` prompt tokens of each of `b` requests.
    inputs: {b: int64, s: int64, kv_cache_empty: bool}
    dims:
      batch: b
      seq_len: s
      start_index_len: 0 if kv_cache_empty and not native_ops else b
  decode_dims:
    doc: Generate one token for each of `b` requests.
    inputs: {b: int64}
    dims: {batch: b, seq_len: 1}
  spec_verify_dims:
    doc: Verify `v` drafted tokens of each of `b` requests.
    inputs: {b: int64, v: int64}
    dims: {batch: b, seq_len: v, select_len: v, attn_mask_seq_len: v}
  proposal_dims:
    doc: Draft from `p` proposed tokens of each of `b` requests, and keep the logits of `top_k` of them.
    inputs: {b: int64, p: int64, top_k: int64}
    dims: {batch: b, seq_len: p, select_len: top_k, attn_mask_seq_len: p}
  accept_dims:
    doc: Feed `n` accepted tokens of each of `b` requests to the draft model.
    inputs: {b: int64, n: int64}
    dims: {batch: b, seq_len: n, attn_mask_seq_len: n}
  reset_dims:
    doc: The smallest step, for an engine between requests.
    dims: {batch: 1, seq_len: 1}
