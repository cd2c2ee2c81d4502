#pragma once

#include "python/fast_path/caller.h"
#include "python/fast_path/messages.h"

namespace tensorspan::python {

/// Reads calls from the ring, runs them, and sends the results that are plain values. It is for the session's thread.
class CallLoop {
 public:
  explicit CallLoop(PyObject* parts);

  /// _native.pyi describes this method.
  Ref serve(uint64_t cancels_read, PyObject* ready);

 private:
  struct Arrival {
    int64_t id;
    Message message;
    Ref tensors;
    Ref handles;
  };

  /// Takes one frame from the channel, and returns it if it is a call for this loop. Sets `has_routed` for any other.
  std::optional<Arrival> read(bool has_event_loop, uint64_t cancels_read, bool& has_routed);
  void stop_reading();
  /// Returns nothing when the call has been answered, and otherwise the result of `serve`.
  std::optional<Ref> answer(Arrival call);
  /// Returns false, and leaves `result` as it is, unless that is plain.
  bool send_result(int64_t call, std::optional<Ref>& result);

  Messages messages_;
  Caller caller_;
  Status& status_;
  Ref cancelled_;
  Ref runner_;
  Ref router_;
  Ref requests_;
  Ref acquire_reading_;
  Ref release_reading_;
};

}  // namespace tensorspan::python
