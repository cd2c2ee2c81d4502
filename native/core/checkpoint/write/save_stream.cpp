#include "core/checkpoint/write/save_stream.h"

#include <chrono>
#include <condition_variable>
#include <cstring>
#include <mutex>

#include "core/base/process_local.h"
#include "core/checkpoint/shards/locate.h"
#include "core/checkpoint/write/write.h"
#include "core/file/stream_output.h"
#include "core/os/thread.h"

namespace tensorspan {
namespace {

/// How often a read that is waiting for the writer looks whether its task has been cancelled.
constexpr std::chrono::milliseconds kCancelInterval{10};
constexpr size_t kLongestCopy = size_t{4} << 20;

}  // namespace

struct SaveStream::State {
  explicit State(const std::string& name) : rehearsal(name) {}

  std::function<void(Output&, Task&)> save;
  RehearsalOutput rehearsal;
  uint64_t bytes_read = 0;
  Task writing;
  std::thread writer;
  ForkDetector fork_detector;

  /// The mutex guards the members below it.
  std::mutex mutex;
  std::condition_variable changed;
  /// What is still to be filled of the read in progress, and that read's task.
  std::span<std::byte> room;
  Task* reading = nullptr;
  bool has_ended = false;
  std::exception_ptr failure;

  void replay() {
    std::exception_ptr thrown;
    try {
      ReplayOutput output(rehearsal, [this](std::span<const std::byte> bytes) { hand_over(bytes); });
      save(output, writing);
      finish(output);
    } catch (const std::exception&) {
      thrown = std::current_exception();
    }
    const std::lock_guard lock(mutex);
    failure = thrown;
    has_ended = true;
    changed.notify_all();
  }

  static void finish(const ReplayOutput& output) try { output.finish(); } catch (const Error& error) {
    fail(error.code(), "Cannot save ", output.path(), ": ", error.what());
  }

  void hand_over(std::span<const std::byte> bytes) {
    std::unique_lock lock(mutex);
    while (!bytes.empty()) {
      changed.wait(lock, [&] { return !room.empty() || writing.is_cancelled; });
      writing.advance();
      const size_t count = std::min({bytes.size(), room.size(), kLongestCopy});
      reading->advance(count);
      std::memcpy(room.data(), bytes.data(), count);
      room = room.subspan(count);
      bytes = bytes.subspan(count);
      if (room.empty()) changed.notify_all();
    }
  }
};

SaveStream::SaveStream(const FormatTable& formats, const std::string& name, Value root,
                       std::span<const CompactItem> items, WriteOptions options, Task& task, OuterLists outer_lists)
    : state_(std::make_unique<State>(name)) {
  if (options.format.empty()) {
    const Format* named = format_by_extension(formats, name);
    options.format = (named != nullptr ? *named : formats.usual).name;
  }
  state_->save = [=, &formats, root = std::move(root), options = std::move(options)](Output& output, Task& pass) {
    save_checkpoint(formats, output, root, items, options, pass, outer_lists);
  };
  Task uncounted{.parent = &task};
  state_->save(state_->rehearsal, uncounted);
}

SaveStream::~SaveStream() {
  State& state = *state_;
  if (state.fork_detector.inherited()) {
    // The child has no thread to end, and may have the mutex locked.
    static_cast<void>(state_.release());
  } else if (state.writer.joinable()) {
    {
      const std::lock_guard lock(state.mutex);
      state.writing.is_cancelled = true;
    }
    state.changed.notify_all();
    state.writer.join();
  }
}

uint64_t SaveStream::size() const { return state_->rehearsal.size(); }

void SaveStream::read(std::span<std::byte> out, Task& task) {
  State& state = *state_;
  if (state.fork_detector.inherited()) fail(Code::Unsupported, "A forked process cannot go on with its parent's save.");
  if (out.size() > size() - state.bytes_read) fail(Code::InvalidArgument, "The save has fewer bytes left.");
  state.bytes_read += out.size();
  task.total_bytes += out.size();
  if (!state.writer.joinable()) state.writer = os::start_thread([&state] { state.replay(); });

  std::unique_lock lock(state.mutex);
  state.room = out;
  state.reading = &task;
  const auto is_over = [&] { return state.has_ended || (state.room.empty() && state.bytes_read < size()); };
  do {
    if (task.is_cancelled) state.writing.is_cancelled = true;
    state.changed.notify_all();
  } while (!state.changed.wait_for(lock, kCancelInterval, is_over));
  state.room = {};
  if (state.failure) std::rethrow_exception(state.failure);
}

}  // namespace tensorspan
