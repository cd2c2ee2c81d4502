#include "core/os/wait.h"

#include <poll.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

bool tensorspan::os::wait(std::span<Watch> watches, double seconds) {
  std::array<pollfd, 8> few;
  std::vector<pollfd> many(watches.size() > few.size() ? watches.size() : 0);
  pollfd* const sources = many.empty() ? few.data() : many.data();
  for (size_t i = 0; i < watches.size(); ++i) {
    const short events = watches[i].event == Watch::Event::Input ? POLLIN : POLLOUT;
    sources[i] = {watches[i].descriptor, events, 0};
  }
  constexpr double kLongestFinite = 1e6;
  const int milliseconds =
      seconds == kForever ? -1 : static_cast<int>(std::ceil(std::clamp(seconds, 0.0, kLongestFinite) * 1000));
  const bool is_any_ready = poll(sources, static_cast<nfds_t>(watches.size()), milliseconds) > 0;
  for (size_t i = 0; i < watches.size(); ++i) watches[i].is_ready = is_any_ready && sources[i].revents != 0;
  return is_any_ready;
}
