# Mutants that change nothing, each with the reason, in the form of a spec's `tests.equivalent`.
every kernel:
  "publish: threadIdx.x % 32 == 0": every lane holds the warp's result
  "merge: other.index < index -> other.index <= index": equal indices are the same element
  "leave_partial: threadIdx.x == 0": every thread holds the block's result
  "scan_lanes: distance < 32 -> distance <= 32": no lane has one 32 before it
every formula:
  "is_first: member == 0": &group every thread of the group has the row's result, and would store the same
  "is_first -> true": *group
  "is_real_row -> true": &spare a spare group repeats the last row, and would store the same
  "is_first: holder == 0": *group
  "is_first: column_in_tile == 0": *group
  "is_real_row: row < batch -> row <= batch": *spare
  "is_real_row: row < int64_t(batch) * 4 -> row <= int64_t(batch) * 4": *spare
  "live_elements > 0 -> live_elements >= 0": &masked each element is tested again
  "live_elements[slot] > 0 -> live_elements[slot] >= 0": *masked
  "for: start < 17 -> start <= 17": a turn that starts at the end has no term
  "if: block > 0 -> block >= 0": &first the first block then adds up no totals
  "if: block > 0 -> true": *first
  "if: start > 0 -> start >= 0": &more one more barrier
  "if: start > 0 -> true": *more
  "if: row_threads > 32 -> row_threads >= 32": one warp takes its own result back from shared memory
  "if: has_elements && !is_whole -> true": &by_element a pack is then stored again, with a test for each element
  "if: has_elements -> true": *by_element
  "if: !is_whole -> true": *by_element
compute_ngram_row_ids:
  "hash_part != 3 -> true": &dropped the load stays inside its tensor, and a later choice drops its value
  "token_history_part != 3 -> true": *dropped
  "load token_history: order > 3": *dropped
  "reads_token_history: order > 3": *dropped
  "stores_next_token_history: first_pack == 0": other heads then store the same history
domino_correct_step:
  "last: is_float -> true": the scores are floats
  "precedes: Highest -> true": this is an argmax
domino_gru_update:
  "reads_gru_input_table: b < batch": &unstored the load stays inside its tensor, and its point stores nothing
  "reads_gru_input_table: row_in_tile < batch": *unstored
  "reads_gru_input_table: g < 33": *unstored
  "reads_gru_input_table: member < 4": *unstored
  "reads_gru_input_table: is_live -> true": *unstored
  "reads_gru_weight_hh: g < 33": *unstored
  "reads_gru_weight_hh: (g < 33) -> true": *unstored
domino_remap_pool_slots:
  "load pool_candidate_ids: is_real -> true": the load stays inside its tensor, and the stores test it again
  "load pool_candidate_ids: n >= 1 -> true": the load stays inside its tensor, and the stores test it again
  "load pool_candidate_ids: n < valid_counts_value": the load stays inside its tensor, and the stores test it again
  "load pool_candidate_ids: slot >= 0 -> true": &clamped the slot has been clamped to the pool
  "load pool_candidate_ids: slot < pool_size": *clamped
domino_rollout:
  "hold: name == held -> false": it loads the same tile again
  "settled: gridDim.y -> blockDim.y": both are 1
  "send_best: if: lane() == 0 -> true": &same more threads store the same value
  "send_best: if: lane() == 0 -> lane() != 0": *same
  "send_best: if: warp() == 0 -> true": *same
  "settle_tokens: if: lane() == 0 -> true": *same
  "settle_tokens: if: lane() == 0 -> lane() != 0": *same
  "settle_tokens: task.slice == 0 -> true": *same
  "settle_tokens: task.proj_tile == 0 -> true": *same
  "settle_tokens: lane() == 0 && task.slice == 0 && task.proj_tile == 0 -> true": *same
  "update_first: task.proj_tile != 0 -> false": *same
  "update: task.proj_tile == 0 -> true": *same
  "update_last: index % update_tiles == 0 -> true": *same
  "receive_winner: first < pool_tiles -> first <= pool_tiles": the extra turn has no candidate
  "recur: n < count -> n <= count": &unread no product reads the vectors from count on
  "recur: n < count -> true": *unread
  "recur: n < max_vectors -> n <= max_vectors": &counted the body stops at count
  "update: n < max_update_rows -> n <= max_update_rows": *counted
  "receive_correction: return: r < proj_dim -> true": &padding the padding sums to 0, and silu(0) is 0
  "receive_correction: return: r < proj_dim -> r <= proj_dim": *padding
  "score: first > 0 -> first >= 0": &barrier one more barrier
  "score: first > 0 -> true": *barrier
  "score: bias - bias != 0 -> true": &plain the plain sum is right for any row
  "score: bias - bias -> bias + bias": *plain
  "wave_rows: gridDim.x -> blockDim.x": &waves waves of any size give the same result
  "wave_rows: int(gridDim.x) - recur_tasks": *waves
  "wave_rows: (int(gridDim.x) - recur_tasks) / (update_tiles + update_rows * pool_tiles)": *waves
domino_select_first_proposal:
  "store draft_token_ids: member == 0": other threads then store the same value
  "last: is_float -> true": the scores are floats
  "precedes: Highest -> true": this is an argmax
embedding_lookup:
  "reads_image_embeds: token == image_token_id -> true": *dropped
  "reads_image_embeds: token[slot] == image_token_id -> true": *dropped
  "reads_audio_embeds: token == audio_token_id -> true": *dropped
  "reads_audio_embeds: token[slot] == audio_token_id -> true": *dropped
  "reads_audio_embeds: !output_test -> true": *dropped
  "reads_scales: !output_test -> true": *dropped
  "load embedding_table: !output_test -> true": *dropped
  "image_token_id >= 0 -> true": &negative the load and the choice each test it, and a negative token gives zeros
  "audio_token_id >= 0 -> true": *negative
  "(image_token_id >= 0) -> true": *negative
  "(audio_token_id >= 0) -> true": *negative
  "reads_image_embeds: (token == image_token_id) -> true": *dropped
  "reads_image_embeds: (token[slot][v] == image_token_id) -> true": *dropped
  "reads_audio_embeds: (token == audio_token_id) -> true": *dropped
  "reads_audio_embeds: (token[slot][v] == audio_token_id) -> true": *dropped
  "reads_embedding_table: !output_test -> true": *dropped
gemma4_ple_gather:
  "ks::quotient_by(place, max_seq, max_seq_reciprocal) < max_batch": &slab the call keeps each place inside the slab
  "(ks::quotient_by(place, max_seq, max_seq_reciprocal) < max_batch) -> true": *slab
  "int32_t(ks::remainder_by(place, max_seq, max_seq_reciprocal)) < max_seq": &remainder a remainder is below its divisor
  "(int32_t(ks::remainder_by(place, max_seq, max_seq_reciprocal)) < max_seq) -> true": *remainder
  "output_buffer_part < max_batch": *slab
  "output_buffer_part < max_seq": *remainder
kpool_expand_topk:
  "load cache_lengths: is_real -> true": the load stays inside its tensor, and a point past the end stores nothing
  "load input_row_offsets: is_real -> true": the load stays inside its tensor, and a point past the end stores nothing
  "load pool_ids: i < 0": &twice a second test says that the column is a pool's
  "load pool_ids: pool_ids_part < 8": *twice
  "input_row_offsets_position: is_real -> true": &search a thread searches that need not, and drops the result
  "input_row_offsets_position: i >= 0 -> true": *search
  "input_row_offsets_position: is_real && i >= 0 -> true": *search
  "first_pack * 4 >= 8 -> true": *search
  "is_real && first_pack * 4 >= 8 -> true": *search
  "precedes: a == a -> true": an integer is never NaN
  "precedes: a <= b -> a < b": of two equal integers either is the larger
  "precedes: Highest -> true": &max this is a max
  "last_number: Highest -> true": *max
  "result: has_terms -> true": an empty max of integers already holds the lowest
