#include <thread>

#include "core/os/file.h"

// POSIX does not show the clock that stamps files, so this waits out two ticks of the slowest in use, which has 100 Hz.
void tensorspan::os::wait_for_tick_after(FileTime stamp) {
  constexpr std::chrono::milliseconds kTwoTicks{20};
  const FileTime now = std::chrono::system_clock::now().time_since_epoch();
  if (stamp <= now && stamp > now - kTwoTicks) std::this_thread::sleep_for(stamp + kTwoTicks - now);
}
