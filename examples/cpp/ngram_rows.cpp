// Compute n-gram rows on the host through an export, compare them with a plain loop, and time the call.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <random>
#include <vector>

#include "kernspec.h"

constexpr int TOKENS = 262144, HEADS = 16, EOS = 248044, CALLS = 101;
const uint64_t MULTIPLIERS[] = {23703573157769, 20109073645365, 8052911324071};
const int64_t SIZES[HEADS] = {20000003, 20000023, 20000033, 20000047, 20000059, 20000063, 20000069, 20000077,
                              20000081, 20000093, 20000107, 20000147, 20000153, 20000159, 20000161, 20000171};

int main() {
  int64_t offsets[HEADS] = {};
  for (int head = 1; head < HEADS; ++head) offsets[head] = offsets[head - 1] + SIZES[head - 1];
  std::vector<int32_t> tokens(2 + TOKENS, EOS);  // the history, then the call's tokens
  std::mt19937 random;
  std::generate(tokens.begin() + 2, tokens.end(), [&] { return int32_t(random() % 248320); });
  std::vector<int64_t> rows(TOKENS * HEADS);

  kernspec_compute_ngram_row_ids_args args{};  // next_token_history is left out
  args.token_history = {&tokens[0], KERNSPEC_INT32, 2, {1, 2}, nullptr};
  const std::vector<int32_t> ids(tokens.begin() + 2, tokens.end());  // aligned, for the faster variant
  args.token_ids = {ids.data(), KERNSPEC_INT32, 2, {1, TOKENS}, nullptr};
  args.params = {3, 8, HEADS, EOS, {MULTIPLIERS, {3}}, {SIZES, {HEADS}}, {offsets, {HEADS}}};
  args.row_ids = {rows.data(), KERNSPEC_INT64, 3, {1, TOKENS, HEADS}, nullptr};

  std::vector<double> times;
  for (int call = 0; call < CALLS; ++call) {
    const auto start = std::chrono::steady_clock::now();
    const kernspec_status status = kernspec_compute_ngram_row_ids(&args, nullptr, 0, nullptr);
    times.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
    if (status.code != KERNSPEC_OK) {
      std::puts(status.message);
      return 2;
    }
  }
  std::sort(times.begin(), times.end());

  int wrong = 0;
  for (int at = 0; at < TOKENS; ++at) {
    const int32_t* const token = &tokens[2 + at];
    const uint64_t bigram = token[0] * MULTIPLIERS[0] ^ token[-1] * MULTIPLIERS[1];
    const uint64_t trigram = bigram ^ (token[-1] == EOS ? EOS : token[-2]) * MULTIPLIERS[2];
    for (int head = 0; head < HEADS; ++head) {
      const int64_t rest = int64_t(head < 8 ? bigram : trigram) % SIZES[head];
      wrong += rows[at * HEADS + head] != (rest < 0 ? rest + SIZES[head] : rest) + offsets[head];
    }
  }
  std::printf("%d wrong rows; %d tokens take %.2f ms at best, and %.2f ms in the median\n", wrong, TOKENS, times[0],
              times[CALLS / 2]);
  return wrong != 0;
}
