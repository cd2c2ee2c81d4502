#include "node/collector.h"

#include <algorithm>
#include <utility>

#include "core/cuda/memory.h"
#include "core/dlpack/dlpack.h"
#include "core/memory/stats.h"
#include "node/binding.h"
#include "node/concepts.h"
#include "node/state.h"

namespace tensorspan {
namespace {

/// This is roughly the heap behind one item: its table node, dims and reference.
constexpr int64_t kBytesPerItem = 400;
constexpr int64_t kReportStep = int64_t{16} << 20;
/// Left to itself, V8 lets gigabytes of garbage build up while a busy loop keeps its marking from finishing. So a
/// collection is forced when memory has both doubled and grown by this much.
constexpr int64_t kMostGrowth = int64_t{512} << 20;
constexpr int64_t kFirstSweep = 4096;
/// This many dead items are freed at once, in a few milliseconds. A pause of `kRowGap` starts the count again.
constexpr int64_t kMostFreedInRow = kFirstSweep;
constexpr auto kRowGap = std::chrono::milliseconds(5);
constexpr auto kPeakLifetime = std::chrono::seconds(1);
/// Buffers of disposed tensors may hold this much before a minor collection looks for the dead ones.
constexpr int64_t kBufferBudget = int64_t{8} << 20;
/// At rest, less than this is not worth the pause of a full collection.
constexpr int64_t kLeastAtRest = int64_t{64} << 20;
/// V8 aborts the process when the external memory changes by more than 32 GB at once.
constexpr int64_t kLargestAdjustment = int64_t{16} << 30;

}  // namespace

Watched::~Watched() {
  if (collector_ == nullptr) return;
  unlink();
  --collector_->count_;
  // Deleting the reference also cancels the finalizer, even one that is already queued.
  napi_delete_reference(collector_->env_, owner_);
}

void Watched::link(Watched*& head) {
  next_ = head;
  link_to_this_ = &head;
  if (next_ != nullptr) next_->link_to_this_ = &next_;
  head = this;
}

void Watched::unlink() {
  *link_to_this_ = next_;
  if (next_ != nullptr) next_->link_to_this_ = link_to_this_;
}

Collector::~Collector() {
  while (items_ != nullptr) items_->collected();
  while (backlog_ != nullptr) backlog_->collected();
  if (backlog_listener_ != nullptr) napi_delete_reference(env_, backlog_listener_);
  if (garbage_collector_ != nullptr) napi_delete_reference(env_, garbage_collector_);
}

void Collector::set_garbage_collector(napi_value collect) {
  if (garbage_collector_ != nullptr) napi_delete_reference(env_, std::exchange(garbage_collector_, nullptr));
  check(napi_create_reference(env_, collect, 1, &garbage_collector_));
}

void Collector::set_backlog_listener(napi_value listener) {
  if (backlog_listener_ != nullptr) napi_delete_reference(env_, std::exchange(backlog_listener_, nullptr));
  check(napi_create_reference(env_, listener, 1, &backlog_listener_));
}

bool Collector::free_backlog(int64_t count) {
  for (; count > 0 && backlog_ != nullptr; --count) release(*backlog_);
  return backlog_ != nullptr;
}

void Collector::watch(Watched& item, napi_value owner) {
  if (item.collector_ != nullptr) fail(Code::InvalidArgument, "This tensor already has an owner.");
  const napi_finalize finalize = [](napi_env, void* data, void*) {
    auto* dead = static_cast<Watched*>(data);
    dead->collector_->release_soon(*dead);
  };
  check(napi_add_finalizer(env_, owner, &item, finalize, nullptr, &item.owner_));
  item.collector_ = this;
  item.link(items_);
  ++count_;
  // More is freed than is made, so that a synchronous loop also gets to the end of a backlog.
  free_backlog(2);
  collect_if_due();
  relieve();
}

void Collector::collect_now() {
  run_garbage_collector(true);
  // V8 frees dead buffers on another thread, and waits for that when its next collection starts.
  collect_young();
  sweep();
  free_backlog(count_);
  ledger_->freed = 0;
  report(usage());
  settled_ = reported_;
}

// Both figures must have grown: the buffers may view memory that a tensor still holds, and then nothing is to be had.
bool Collector::note_outliving_buffer(int64_t bytes) {
  const int64_t used = usage();
  lowest_usage_ = std::min(lowest_usage_ - ledger_->freed_since_minor.exchange(0), used);
  newly_outliving_ += bytes;
  is_minor_due_ |= newly_outliving_ >= kBufferBudget && used - lowest_usage_ >= kBufferBudget;
  return is_minor_due_;
}

void Collector::collect_if_due() {
  if (is_minor_due_) collect_young();
}

bool Collector::collect_at_rest() {
  if (newly_outliving_ > 0) {
    collect_young();
    return true;
  }
  if (std::min<int64_t>(ledger_->outliving, usage() - settled_) >= kLeastAtRest) collect_now();
  return false;
}

void Collector::collect_young() {
  is_minor_due_ = false;
  newly_outliving_ = 0;
  ledger_->freed_since_minor = 0;
  lowest_usage_ = usage();
  ++ledger_->minor_collections;
  run_garbage_collector(false);
}

void Collector::run_garbage_collector(bool is_full) {
  napi_value collect = nullptr;
  check(napi_get_reference_value(env_, garbage_collector_, &collect));
  Napi::Function(env_, collect).Call({Napi::Boolean::New(env_, is_full)});
}

int64_t Collector::usage() const {
  return static_cast<int64_t>(live_bytes() + cuda::live_device_bytes() + imported_bytes()) + count_ * kBytesPerItem;
}

// V8 starts a collection whenever the figure climbs 64 MiB above its lowest point since the last one. A program that
// makes and disposes large tensors would pay for one each time if the figure followed it down. So it rises at once,
// but falls only by what collecting has freed, or when a whole second has stayed below it.
void Collector::relieve() {
  const int64_t used = usage();
  // A sweep visits every item, so a larger table waits for more growth.
  const int64_t step = std::max(kReportStep, count_ * kBytesPerItem);
  const bool has_grown = used >= reported_ + step;
  if (has_grown && used - settled_ >= std::max(kMostGrowth, settled_)) return collect_now();
  if (has_grown) report(used);
  if (has_grown || (count_ >= sweep_at_count_ && backlog_ == nullptr)) sweep();

  if (ledger_->freed >= kReportStep) {
    report(std::max(reported_ - ledger_->freed.exchange(0), usage()));
  } else if (used + step > reported_) {
    peak_expires_ = {};
  } else if (const Clock::time_point now = Clock::now(); peak_expires_ == Clock::time_point{}) {
    peak_expires_ = now + kPeakLifetime;
    recent_peak_ = used;
  } else {
    recent_peak_ = std::max(recent_peak_, used);
    if (now >= peak_expires_) report(recent_peak_);
  }
}

void Collector::report(int64_t bytes) {
  while (reported_ != bytes) {
    const int64_t change = std::clamp(bytes - reported_, -kLargestAdjustment, kLargestAdjustment);
    int64_t total = 0;
    reported_ += change;
    napi_adjust_external_memory(env_, change, &total);
  }
  settled_ = std::min(settled_, bytes);
  peak_expires_ = {};
}

void Collector::release(Watched& dead) {
  const int64_t before = usage();
  dead.collected();
  ledger_->freed += std::max<int64_t>(before - usage(), 0);
}

void Collector::release_soon(Watched& dead) {
  const Clock::time_point now = Clock::now();
  if (now - std::exchange(last_death_, now) > kRowGap) dead_in_row_ = 0;
  if (++dead_in_row_ <= kMostFreedInRow) return release(dead);
  const bool is_first = backlog_ == nullptr;
  dead.unlink();
  dead.link(backlog_);
  if (!is_first) return;
  // The call fails while the environment ends, and the destructor then frees the backlog.
  napi_value listener = nullptr;
  napi_get_reference_value(env_, backlog_listener_, &listener);
  napi_call_function(env_, listener, listener, 0, nullptr, nullptr);
}

void Collector::sweep() {
  // The dead items are set aside first: freeing one may run another library's deleter, which may do anything to the
  // rest.
  Watched* dead = nullptr;
  int64_t living = 0;
  napi_handle_scope scope = nullptr;
  check(napi_open_handle_scope(env_, &scope));
  for (Watched *item = items_, *next = nullptr; item != nullptr; item = next) {
    next = item->next_;
    napi_value owner = nullptr;
    if (napi_get_reference_value(env_, item->owner_, &owner) != napi_ok || owner != nullptr) {
      ++living;
      continue;
    }
    item->unlink();
    item->link(dead);
  }
  napi_close_handle_scope(env_, scope);

  dead_in_row_ = 0;
  while (dead != nullptr) release_soon(*dead);
  sweep_at_count_ = std::max(kFirstSweep, 2 * living);
}

void register_collector(Napi::Env, Napi::Object exports) {
  define(exports, "setGarbageCollector",
         [](const Napi::CallbackInfo& info) { state<Collector>(info.Env()).set_garbage_collector(info[0]); });
  define(exports, "setBacklogListener",
         [](const Napi::CallbackInfo& info) { state<Collector>(info.Env()).set_backlog_listener(info[0]); });
  define(exports, "freeBacklog", [](const Napi::CallbackInfo& info) {
    return Napi::Boolean::New(info.Env(), state<Collector>(info.Env()).free_backlog(to_integer(info[0])));
  });
  define(exports, "collectIfDue",
         [](const Napi::CallbackInfo& info) { state<Collector>(info.Env()).collect_if_due(); });
  define(exports, "collectAtRest", [](const Napi::CallbackInfo& info) {
    return Napi::Boolean::New(info.Env(), state<Collector>(info.Env()).collect_at_rest());
  });
  define(exports, "collectNow", [](const Napi::CallbackInfo& info) { state<Collector>(info.Env()).collect_now(); });
}

}  // namespace tensorspan
