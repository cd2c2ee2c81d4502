#include "core/os/processes.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <utility>

namespace tensorspan::os {

bool may_be_running(ProcessId process) { return kill(process, 0) == 0 || errno != ESRCH; }

bool reap(ProcessId child) { return waitpid(child, nullptr, WNOHANG) != 0; }

void kill_group(ProcessId leader) { killpg(leader, SIGKILL); }

void kill_own_group() { kill(getpgrp() == getpid() ? 0 : getpid(), SIGKILL); }

std::function<void()> signal_sender_for_this_thread(int signal) {
  return [signal, thread = pthread_self()] { pthread_kill(thread, signal); };
}

bool take_interruption() { return std::exchange(errno, 0) == EINTR; }

}  // namespace tensorspan::os
