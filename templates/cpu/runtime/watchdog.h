// Ends a checked loop such as `while (true) {}`, which has no statement at which to count a step.
#pragma once

#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>

#include "worker.h"

namespace ks_cpu {

// Interrupts this thread each time that it has computed for a while. The C library's calls would need librt.
class Watchdog {
  static constexpr long PERIOD_NANOSECONDS = 50'000'000;
  int timer = -1;

  static uintptr_t instruction_of(const ucontext_t& interrupted) {
#if defined(__x86_64__)
    return interrupted.uc_mcontext.gregs[REG_RIP];
#elif defined(__aarch64__)
    return interrupted.uc_mcontext.pc;
#else
    return 0;
#endif
  }

 public:
  static constexpr int SIGNAL = SIGILL;  // one that the runtime handles anyway

  explicit Watchdog(bool wanted) {
    if (!wanted) return;
    sigevent event = {};
    event.sigev_notify = SIGEV_THREAD_ID, event.sigev_signo = SIGNAL;
    *reinterpret_cast<pid_t*>(&event.sigev_notify + 1) = syscall(SYS_gettid);  // older headers do not name it
    if (syscall(SYS_timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &timer)) return;
    const itimerspec period = {{0, PERIOD_NANOSECONDS}, {0, PERIOD_NANOSECONDS}};
    syscall(SYS_timer_settime, timer, 0, &period, nullptr);
  }

  ~Watchdog() {
    if (timer >= 0) syscall(SYS_timer_delete, timer);
  }

  static void tick(const ucontext_t& interrupted) {
    if (!worker || !worker->checker || !worker->thread || !worker->checker->has_stood_still()) return;
    const uintptr_t instruction = instruction_of(interrupted);
    if (instruction - worker->job->image >= worker->job->image_bytes) return;  // the checker is at work
    worker->checker->pass((void*)(instruction + 1));  // as if it were a return address
    abandon_launch(HANG);
  }
};

}  // namespace ks_cpu
