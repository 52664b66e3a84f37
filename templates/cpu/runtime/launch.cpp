// The CPU runtime's entry: runs one launch, on more cores once it has proved long enough.
#include "hooks.h"
#include "signals.h"

namespace ks_cpu {
namespace {

constexpr long long HELP_AFTER_NANOSECONDS = 100'000;  // a few times the cost of starting a thread
constexpr unsigned MOST_HELPERS = 63;

// Helpers last for one launch, so there is no pool of threads that a fork could leave behind.
struct Launch : Grid {
  long long started;
  bool has_called;
  unsigned helper_count;
  pthread_t helpers[MOST_HELPERS];
};

Worker* idle_workers;

Worker* borrow_worker() {
  GlobalLock lock;
  Worker* found = idle_workers;
  if (found) idle_workers = found->next_idle;
  return found ? found : static_cast<Worker*>(calloc(1, sizeof(Worker)));
}

void work(Grid& grid, bool leads) {
  Worker* const self = borrow_worker();
  if (!self) {
    if (leads) grid.job->report.fault = OUT_OF_MEMORY;
    return;
  }
  const Job& job = *grid.job;
  stack_t own = {self->signal_stack, 0, sizeof self->signal_stack}, previous;
  sigaltstack(&own, &previous);
  self->grid = &grid, self->job = &job, self->leads = leads;
  self->checks = {}, self->checker = job.checked ? &self->checks : nullptr;
  self->anchor = job.find_anchor();
  worker = self, active_checker = self->checker;
  if (!sigsetjmp(self->exit, 0)) self->run();
  self->finish();
  worker = nullptr, active_checker = nullptr;
  sigaltstack(&previous, nullptr);
  GlobalLock lock;
  self->next_idle = idle_workers, idle_workers = self;
}

void* help(void* grid) {
  work(*static_cast<Grid*>(grid), false);
  return nullptr;
}

void call_helpers(Grid& grid) {
  Launch& launch = static_cast<Launch&>(grid);
  if (launch.has_called || ks_cpu_clock() - launch.started < HELP_AFTER_NANOSECONDS) return;
  launch.has_called = true;
  const uint64_t left = grid.blocks - smaller(grid.next_block, grid.blocks);
  const uint64_t wanted = smaller<uint64_t>(smaller(grid.job->cores - 1, MOST_HELPERS), left ? left - 1 : 0);
  while (launch.helper_count < wanted && !pthread_create(launch.helpers + launch.helper_count, nullptr, help, &grid))
    ++launch.helper_count;
}

__attribute__((constructor)) void prepare_for_forks() {
  pthread_atfork(GlobalLock::lock, GlobalLock::unlock, [] { SignalGuard::after_fork(), GlobalLock::unlock(); });
}

}  // namespace
}  // namespace ks_cpu

KS_EXPORT void ks_cpu_launch(ks_cpu::Job* job) {
  using namespace ks_cpu;
  Launch launch = {{job, uint64_t(job->grid.x) * job->grid.y * job->grid.z, 0, 0, call_helpers}, ks_cpu_clock()};
  SignalGuard guard;
  Watchdog watchdog(job->checked);
  work(launch, true);
  for (unsigned i = 0; i < launch.helper_count; ++i) pthread_join(launch.helpers[i], nullptr);
}
