// Turns a kernel's bad address or division into a report. The handlers stand only while a launch runs.
#pragma once

#include <signal.h>

#include "watchdog.h"

namespace ks_cpu {

class SignalGuard {
  static constexpr int COUNT = 4;
  static constexpr int SIGNALS[COUNT] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
  static inline struct sigaction previous[COUNT];
  static inline unsigned launches;

  static void handle(int number, siginfo_t* info, void* context) {
    if (info->si_code == SI_TIMER) return Watchdog::tick(*static_cast<ucontext_t*>(context));
    if (!worker) return pass_on(number, info, context);
    const Fiber* fiber = worker->thread ? worker->thread->fiber : nullptr;
    const uintptr_t address = uintptr_t(info->si_addr);
    const bool overflow = fiber && uintptr_t(fiber->bottom) - address <= Fiber::GUARD;
    const Fault fault = number == SIGFPE ? DIVISION : number == SIGILL ? TRAP : overflow ? STACK_OVERFLOW : CRASH;
    begin_report(fault).address = address;
    abandon_launch();
  }

  // Another thread of the process has crashed.
  static void pass_on(int number, siginfo_t* info, void* context) {
    const struct sigaction* action = previous;
    while (SIGNALS[action - previous] != number) ++action;
    if (action->sa_handler == SIG_DFL || action->sa_handler == SIG_IGN)
      signal(number, SIG_DFL), raise(number);
    else if (action->sa_flags & SA_SIGINFO)
      action->sa_sigaction(number, info, context);
    else
      action->sa_handler(number);
  }

  static void restore() {
    for (int i = 0; i < COUNT; ++i) sigaction(SIGNALS[i], &previous[i], nullptr);
  }

 public:
  SignalGuard() {
    GlobalLock lock;
    if (launches++) return;
    struct sigaction action = {};
    action.sa_sigaction = handle, action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART;
    for (int i = 0; i < COUNT; ++i) sigaction(SIGNALS[i], &action, &previous[i]);
  }

  ~SignalGuard() {
    GlobalLock lock;
    if (!--launches) restore();
  }

  // The launches of the parent's other threads do not go on in a child.
  static void after_fork() {
    if (launches) launches = 0, restore();
  }
};

}  // namespace ks_cpu
