// Run the embedding lookup and the Domino rollout from an export, and compare them with their references.

#include <cmath>
#include <cstdio>
#include <cstring>

#include "arrays.h"
#include "kernspec.h"

// Float32 sums in another order, and a state that now and then rounds to the next float16.
constexpr float SCORE_TOLERANCE = 0.01f;

static std::string folder;

static HostArray load(const char* name) { return HostArray(folder + "/" + name + ".npy"); }

static void check(const kernspec_status& status) {
  if (status.code != KERNSPEC_OK) throw std::runtime_error(status.message);
}

static bool report(const char* what, bool matches) {
  std::printf("%s: %s the reference\n", what, matches ? "matches" : "DIFFERS from");
  return matches;
}

static bool embedding_lookup(void* stream) {
  const HostArray expected = load("output");
  kernspec_embedding_lookup_args args{};  // optional arguments stay zero
  args.input_ids = load("input_ids").on_gpu();
  args.embedding_table = load("embedding_table").on_gpu();
  args.output = expected.empty_on_gpu();

  kernspec_embedding_lookup_args wrong = args;
  wrong.output.shape[2] -= 1;
  std::printf("a wrong shape is refused: %s\n", kernspec_embedding_lookup(&wrong, nullptr, 0, stream).message);

  check(kernspec_embedding_lookup(&args, nullptr, 0, stream));
  cuda("cuStreamSynchronize", stream);
  return report("embedding_lookup", download(args.output, expected.bytes.size()) == expected.bytes);
}

static bool domino_rollout(void* stream) {
  const HostArray tokens = load("draft_token_ids"), scores = load("scores");
  kernspec_domino_rollout_args args{};
  args.last_token_ids = load("last_token_ids").on_gpu();
  args.z_proj = load("z_proj").on_gpu();
  args.pool_base_logits = load("pool_base_logits").on_gpu();
  args.pool_codebook = load("pool_codebook").on_gpu();
  args.pool_candidate_ids = load("pool_candidate_ids").on_gpu();
  args.proj_state_weight = load("proj_state_weight").on_gpu();
  args.gru_input_table = load("gru_input_table").on_gpu();
  args.gru_weight_hh = load("gru_weight_hh").on_gpu();
  args.draft_token_ids = tokens.empty_on_gpu();
  args.scores = scores.empty_on_gpu();

  size_t workspace_bytes = 0;
  check(kernspec_domino_rollout_workspace_size(&args, &workspace_bytes, stream));
  void* const workspace = allocate(workspace_bytes);

  // Even a first call can be captured in a CUDA graph. The second replay meets the first one's workspace.
  void *graph = nullptr, *executable = nullptr;
  cuda("cuStreamBeginCapture_v2", stream, 0);
  check(kernspec_domino_rollout(&args, workspace, workspace_bytes, stream));
  cuda("cuStreamEndCapture", stream, &graph);
  cuda("cuGraphInstantiateWithFlags", &executable, graph, 0ull);
  for (int replay = 0; replay < 2; ++replay) cuda("cuGraphLaunch", executable, stream);
  cuda("cuStreamSynchronize", stream);

  const std::string found = download(args.scores, scores.bytes.size());
  float worst = 0;
  for (size_t at = 0; at < found.size(); at += sizeof(float)) {
    float ours, theirs;
    std::memcpy(&ours, &found[at], sizeof ours);
    std::memcpy(&theirs, &scores.bytes[at], sizeof theirs);
    worst = std::isnan(ours) ? INFINITY : std::fmax(worst, std::fabs(ours - theirs));
  }
  std::printf("the largest error of a score is %g\n", worst);
  const bool same_tokens = download(args.draft_token_ids, tokens.bytes.size()) == tokens.bytes;
  return report("domino_rollout", same_tokens && worst <= SCORE_TOLERANCE);
}

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("name the folder that write_arrays.py filled");
  folder = argv[1];
  void* const stream = open_stream();
  const bool lookup_matches = embedding_lookup(stream), rollout_matches = domino_rollout(stream);
  return lookup_matches && rollout_matches ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
