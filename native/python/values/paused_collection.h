#pragma once

#include "python/binding.h"

namespace tensorspan::python {

/// Keeps Python's cycle collector from running while it lives. Bulk data holds no garbage, yet making it would start
/// a collection for every 700 containers, and a full one every few calls.
class PausedCollection {
 public:
  PausedCollection() : was_enabled_(PyGC_Disable() != 0) {}
  PausedCollection(const PausedCollection&) = delete;
  ~PausedCollection() {
    if (was_enabled_) PyGC_Enable();
  }

  /// Runs `work`, which may be the user's code, with the collector as it was.
  template <typename Work>
  auto outside(Work work) {
    struct PauseAgain {
      bool& was_enabled;
      ~PauseAgain() { was_enabled = PyGC_Disable() != 0; }
    };
    if (was_enabled_) PyGC_Enable();
    const PauseAgain afterwards{was_enabled_};
    return work();
  }

 private:
  bool was_enabled_;
};

}  // namespace tensorspan::python
