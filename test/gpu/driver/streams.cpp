// Streams and events.
#include <atomic>
#include <map>
#include <utility>

#include "memory.h"

namespace driver {
namespace {

struct Stream {
  int device = 0;
  /// Ordered with the legacy default stream.
  bool blocking = true;
  WorkPtr last;
};

struct Event {
  int device = 0;
  WorkPtr last;
  /// Only for an interprocess event.
  std::shared_ptr<Block> shared;
  bool imported = false;
};

auto& streams = immortal<std::map<Handle, Stream>>();
auto& events = immortal<std::map<Handle, Event>>();
auto& legacy_streams = immortal<std::array<Stream, kMaxDevices>>();
thread_local std::array<Handle, kMaxDevices> per_thread_streams{};

template <class T>
Handle add(std::map<Handle, T>& table, T value) {
  return table.emplace(reinterpret_cast<Handle>(next_id()), std::move(value)).first->first;
}

Stream& find_stream(Handle handle) {
  const int device = current_device();
  const auto number = reinterpret_cast<uintptr_t>(handle);
  if (number <= 1) return legacy_streams[device];
  if (number == 2) {
    Handle& own = per_thread_streams[device];
    if (!own) own = add(streams, Stream{.device = device});
    handle = own;
  }
  require(streams.contains(handle), "not a live stream", kBadHandle);
  require(streams[handle].device == device, "the stream belongs to another context", kBadHandle);
  return streams[handle];
}

Event& find_event(Handle handle) {
  require(events.contains(handle), "not a live event", kBadHandle);
  return events[handle];
}

/// Null for an event that was never recorded, which counts as complete.
WorkPtr latest_record(const Event& event) {
  if (!event.imported) return event.last;
  const auto reached = [shared = event.shared, record = event.shared->header->recorded.load()] {
    return shared->header->completed >= record || !shared->exporter_holds();
  };
  return reached() ? nullptr : submit({.ready = reached, .device = event.device});
}

}  // namespace

WorkPtr enqueue(Handle handle, Work work) {
  Stream& stream = find_stream(handle);
  work.device = current_device();
  work.after.push_back(stream.last);
  Stream& legacy = legacy_streams[work.device];
  if (&stream == &legacy) {
    for (const auto& [key, other] : streams) {
      if (other.device == work.device && other.blocking) work.after.push_back(other.last);
    }
  } else if (stream.blocking) {
    work.after.push_back(legacy.last);
  }
  return stream.last = submit(std::move(work));
}

EXPORT cuStreamCreate(Handle* stream, unsigned flags) {
  return call(__func__, Needs::Context, [&] {
    require(flags <= 1, "unknown flags");
    *stream = add(streams, Stream{.device = current_device(), .blocking = flags == 0});
    count("streams");
  });
}

EXPORT cuStreamDestroy_v2(Handle stream) {
  return call(__func__, Needs::Context, [&] {
    require(streams.erase(stream), "not a live stream", kBadHandle);
    count("streams", -1);
  });
}

EXPORT cuStreamSynchronize(Handle stream) {
  return call(__func__, Needs::Context, [&] { finish(enqueue(stream, {})); });
}

EXPORT cuStreamWaitEvent(Handle stream, Handle event, unsigned flags) {
  return call(__func__, Needs::Context, [&] {
    require(flags == 0, "the flags must be 0");
    enqueue(stream, {.after = {latest_record(find_event(event))}});
  });
}

EXPORT cuLaunchHostFunc(Handle stream, void (*function)(void*), void* argument) {
  return call(__func__, Needs::Context, [&] {
    in_background([work = enqueue(stream, {.run = [=] { run_host_function(function, argument); }})] { finish(work); });
  });
}

EXPORT cuEventCreate(Handle* event, unsigned flags) {
  return call(__func__, Needs::Context, [&] {
    require(flags < 8 && (flags & 6) != 4, "unknown flags, or an interprocess event with timing");
    if (flags & 4 && !attribute(125)) throw kNotSupported;
    const int device = current_device();
    *event = add(events, Event{.device = device, .shared = flags & 4 ? Block::create(device, 0) : nullptr});
    count("events");
  });
}

EXPORT cuEventRecord(Handle handle, Handle stream) {
  return call(__func__, Needs::Context, [&] {
    Event& event = find_event(handle);
    require(event.device == current_device(), "the event belongs to another context", kBadHandle);
    require(!event.imported, "the test driver records an event only in the process that made it", kNotSupported);
    event.last = enqueue(stream, {});
    if (!event.shared) return;
    event.last->run = [shared = event.shared, record = ++event.shared->header->recorded] {
      if (shared->header->completed < record) shared->header->completed = record;
    };
    // Another process cannot make this one's work run.
    in_background([work = event.last] { finish(work); });
  });
}

EXPORT cuEventQuery(Handle handle) {
  return call(__func__, Needs::Context, [&] {
    const WorkPtr work = latest_record(find_event(handle));
    // The first answer is "not yet", and polling ends.
    if (work && !work->done && !work->ready && !std::exchange(work->queried, true)) throw kNotReady;
    finish(work, false);
  });
}

EXPORT cuEventSynchronize(Handle event) {
  return call(__func__, Needs::Context, [&] { finish(latest_record(find_event(event))); });
}

EXPORT cuEventDestroy_v2(Handle handle) {
  return call(__func__, Needs::Context, [&] {
    const Event& event = find_event(handle);
    if (event.shared && !event.imported) event.shared->withdraw();
    events.erase(handle);
    count("events", -1);
  });
}

EXPORT cuIpcGetEventHandle(IpcHandle* handle, Handle event) {
  return call(__func__, Needs::Context, [&] {
    require(find_event(event).shared && !find_event(event).imported, "not an interprocess event of this process");
    *handle = find_event(event).shared->export_ipc();
  });
}

EXPORT cuIpcOpenEventHandle(Handle* event, IpcHandle handle) {
  return call(__func__, Needs::Context, [&] {
    *event = add(events, Event{.device = current_device(), .shared = Block::import_ipc(handle), .imported = true});
    count("events");
  });
}

}  // namespace driver
