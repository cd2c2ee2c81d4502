#pragma once

#include <atomic>

namespace tensorspan {

namespace detail {
inline std::atomic<unsigned> fork_depth{0};
}

/// Called in the child of a fork, which from then on leaves alone all that it inherited.
inline void note_forked_child() { ++detail::fork_depth; }

/// Remembers which process made an object.
class ForkDetector {
 public:
  /// True in a forked child, where the object's locks may be held by threads that no longer exist, and its pages and
  /// sockets are the parent's.
  bool inherited() const { return depth_ != detail::fork_depth.load(std::memory_order_relaxed); }

 private:
  unsigned depth_ = detail::fork_depth.load(std::memory_order_relaxed);
};

/// The process's one `T`. It is never destroyed, since threads and deleters outlive `main`, and a forked child gets a
/// new one.
template <typename T>
T& process_local() {
  struct Instance {
    ForkDetector fork_detector;
    T value;
  };
  static std::atomic<Instance*> current{nullptr};
  Instance* seen = current.load(std::memory_order_acquire);
  if (seen == nullptr || seen->fork_detector.inherited()) [[unlikely]] {
    auto* fresh = new Instance();
    if (current.compare_exchange_strong(seen, fresh)) return fresh->value;
    delete fresh;
  }
  return seen->value;
}

}  // namespace tensorspan
