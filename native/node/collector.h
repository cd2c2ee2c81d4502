#pragma once

#include <node_api.h>

#include <chrono>
#include <cstdint>
#include <memory>

#include "node/buffer_hold.h"

namespace tensorspan {

class Collector;

/// A watched item is something native that is given back when the JavaScript object that owns it has been collected.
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
///
/// A buffer that outlives its tensor's disposal usually dies young. A minor collection gets it back, at a cost that
/// does not grow with the heap, so one runs whenever such buffers have piled up. The rest waits for a full one.
///
/// One collection can find so many dead owners that freeing their items would hold up the event loop. All but the first
/// then join a backlog, which JavaScript works off in slices. Each new item frees some of it too.
class Collector {
 public:
  explicit Collector(napi_env env) : env_(env) {}
  Collector(const Collector&) = delete;
  Collector& operator=(const Collector&) = delete;
  ~Collector();

  /// `collect` takes whether the collection is to be a full one, and has run it when it returns.
  void set_garbage_collector(napi_value collect);

  /// `listener` is called when a backlog begins, and must have `free_backlog` called until that returns false.
  void set_backlog_listener(napi_value listener);
  /// Frees up to `count` items of the backlog, and returns whether any are left.
  bool free_backlog(int64_t count);

  /// Calls `item.collected()` some time after `owner` dies, unless `item` is destroyed first. Then, if memory has
  /// grown, tells V8 so and frees what is dead, which may destroy any other item.
  void watch(Watched& item, napi_value owner);

  /// Runs a full collection and frees what is dead.
  void collect_now();

  /// Returns whether a minor collection is due. The next `watch` runs it, unless `collect_if_due` has.
  bool note_outliving_buffer(int64_t bytes);
  void collect_if_due();

  /// Gets back the buffers that are left, for a program that has stopped disposing them. Returns whether a later call
  /// could free more.
  bool collect_at_rest();

  const std::shared_ptr<BufferLedger>& ledger() const { return ledger_; }

 private:
  friend class Watched;
  using Clock = std::chrono::steady_clock;

  int64_t usage() const;
  void run_garbage_collector(bool is_full);
  void collect_young();
  void relieve();
  void report(int64_t bytes);
  void release(Watched& dead);
  void release_soon(Watched& dead);
  void sweep();

  napi_env env_;
  napi_ref garbage_collector_ = nullptr;
  napi_ref backlog_listener_ = nullptr;
  Watched* items_ = nullptr;
  Watched* backlog_ = nullptr;
  /// These two tell how many items have died in a row, and when the last one did.
  int64_t dead_in_row_ = 0;
  Clock::time_point last_death_;
  int64_t count_ = 0;
  int64_t sweep_at_count_ = 0;
  /// This is what V8 believes.
  int64_t reported_ = 0;
  /// This is the lowest that V8 has been told since the last forced collection.
  int64_t settled_ = 0;
  const std::shared_ptr<BufferLedger> ledger_ = std::make_shared<BufferLedger>();
  /// These two count since the latest minor collection: the bytes of buffers that outlived a disposal, and the least
  /// usage seen.
  int64_t newly_outliving_ = 0;
  int64_t lowest_usage_ = 0;
  bool is_minor_due_ = false;
  int64_t recent_peak_ = 0;
  Clock::time_point peak_expires_;
};

}  // namespace tensorspan
