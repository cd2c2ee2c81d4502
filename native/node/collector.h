#pragma once

#include <node_api.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>

namespace tensorspan {

class Collector;

/// Something native that is given back when the JavaScript object that owns it has been collected.
class Watched {
 public:
  Watched() = default;
  Watched(const Watched&) = delete;
  Watched& operator=(const Watched&) = delete;
  virtual ~Watched();

  /// The owner is gone. Must destroy `this`.
  virtual void collected() noexcept = 0;

 private:
  friend class Collector;
  void link(Watched*& head);
  void unlink();

  Collector* collector_ = nullptr;
  napi_ref owner_ = nullptr;
  Watched* next_ = nullptr;
  Watched** link_to_this_ = nullptr;
};

/// Ties native memory to V8's garbage collector, for one environment.
///
/// Node runs finalizers from the event loop, which a synchronous loop never reaches. So this class also looks for
/// dead owners itself whenever memory has grown.
class Collector {
 public:
  explicit Collector(napi_env env) : env_(env) {}
  Collector(const Collector&) = delete;
  Collector& operator=(const Collector&) = delete;
  ~Collector();

  /// Calls `item.collected()` some time after `owner` dies, unless `item` is destroyed first. Then, if memory has
  /// grown, tells V8 so and frees what is dead, which may destroy any other item.
  void watch(Watched& item, napi_value owner);

  /// Asks for a full collection and frees what is dead.
  void collect_now();

  /// Bytes freed by collection, rather than by disposal, that V8 has not heard of. Other finalizers add theirs, and
  /// may outlive this object.
  const std::shared_ptr<std::atomic<int64_t>>& freed() const { return freed_; }

 private:
  friend class Watched;
  using Clock = std::chrono::steady_clock;

  int64_t usage() const;
  void relieve();
  void report(int64_t bytes);
  void release(Watched& dead);
  void sweep();

  napi_env env_;
  Watched* items_ = nullptr;
  int64_t count_ = 0;
  int64_t sweep_at_count_ = 0;
  /// What V8 believes.
  int64_t reported_ = 0;
  /// The lowest that V8 has been told since the last forced collection.
  int64_t settled_ = 0;
  const std::shared_ptr<std::atomic<int64_t>> freed_ = std::make_shared<std::atomic<int64_t>>(0);
  int64_t recent_peak_ = 0;
  Clock::time_point peak_expires_;
};

}  // namespace tensorspan
