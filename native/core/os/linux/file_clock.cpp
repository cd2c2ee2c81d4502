#include <ctime>
#include <thread>

#include "core/os/file.h"

void tensorspan::os::wait_for_tick_after(FileTime stamp) {
  for (timespec now{}; clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0;) {
    if (std::chrono::seconds(now.tv_sec) + FileTime(now.tv_nsec) != stamp) return;
    std::this_thread::sleep_for(std::chrono::microseconds(250));
  }
}
