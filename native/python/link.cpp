#include "python/link.h"

#include <algorithm>
#include <set>

#include "core/base/protocol.h"
#include "core/cuda/context.h"
#include "core/cuda/foreign.h"
#include "core/dlpack/dlpack.h"
#include "core/link/copied_tensors.h"
#include "core/link/device_share.h"
#include "core/link/share.h"
#include "core/memory/stats.h"
#include "core/os/local_socket.h"
#include "python/watchdog.h"

namespace tensorspan::python {
namespace {

using Self = Box<LinkOwner>;

/// A worker's link, which is never destroyed.
Link* lingering = nullptr;
os::ProcessId lingering_process = 0;

/// From `set_before_frame`, and never freed.
PyObject* before_frame = nullptr;

bool must_run_before_frame() { return before_frame != nullptr && has_shared_exports(); }

Ref set_before_frame(PyObject*, Arguments arguments) {
  before_frame = Py_NewRef(arguments[0]);
  return none();
}

Ref open_link(PyObject*, Arguments arguments) {
  Descriptor socket(static_cast<int>(to_integer(arguments[0])));
  const auto signal = static_cast<int>(to_integer(arguments[1]));
  auto link = std::make_unique<Link>(std::move(socket), signal != 0 ? arm_watchdog(signal) : nullptr);
  link->mark_host(os::peer_of(static_cast<int>(to_integer(arguments[0]))).process);
  return Self::make(std::move(link), signal != 0);
}

Ref accept_link(PyObject*, Arguments arguments) {
  auto link = std::make_unique<Link>(Descriptor(static_cast<int>(to_integer(arguments[0]))));
  link->mark_independent(static_cast<os::ProcessId>(to_integer(arguments[1])));
  return Self::make(std::move(link), false);
}

Ref is_host_gone(PyObject*, Arguments) { return from_bool(watchdog_has_fired()); }

Ref pack(PyObject* self, Arguments arguments) {
  const Bytes body(arguments[1]);
  std::vector<std::byte> head;
  pack_head(Self::of(self).get(), arguments[0], body.span(), head);
  return from_bytes(head, body.span());
}

Ref unpack(PyObject* self, Arguments arguments) {
  const Bytes frame(arguments[0]);
  return to_frame(Self::of(self).get().unpack(frame.span()));
}

/// Runs once the interpreter has ended, and before the driver does.
void wait_for_borrowers() {
  if (lingering_process != os::process_id() || !lingering->lends_exported_memory()) return;
  std::fflush(nullptr);
  lingering->announce_lingering();
  while (lingering->lends_exported_memory() && !watchdog_has_fired()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

Ref linger(PyObject* self, Arguments) {
  lingering = &Self::of(self).get();
  lingering_process = os::process_id();
  return from_bool(Py_AtExit(wait_for_borrowers) == 0 && lingering->lends_exported_memory());
}

/// Whether the host takes the message's word that the work before it has succeeded: a RESULT, DONE or CALLBACK.
bool vouches(std::span<const std::byte> body) {
  // An array's header comes first, and then the kind.
  const int kind = body.size() > 1 ? static_cast<int>(body[1]) : 0;
  return kind == protocol::Kind::kResult || kind == protocol::Kind::kDone || kind == protocol::Kind::kCallback;
}

/// Streams never cross processes, so the host may only hear of work that has ended.
void finish_device_work(const std::vector<Tensor>& tensors, bool must_succeed) {
  try {
    const bool had_loans = cuda::may_have_library_work();
    cuda::finish_library_work();
    std::set<int> devices;
    for (const Tensor& tensor : tensors) devices.insert(tensor.device());
    devices.erase(kHost);
    for (const int device : devices) cuda::synchronize(device);
    if (had_loans) cuda::check_no_mapping_lost();
  } catch (const Error&) {
    if (must_succeed) throw;
  }
}

/// Empties the list.
std::vector<Tensor> take_all(PyObject* list) {
  const Py_ssize_t count = PyList_Size(list);
  if (count < 0) throw Raised{};
  std::vector<Tensor> tensors;
  for (Py_ssize_t i = 0; i < count; ++i) tensors.push_back(Box<Tensor>::of(PyList_GetItem(list, i)));
  if (PyList_SetSlice(list, 0, count, nullptr) != 0) throw Raised{};
  return tensors;
}

Ref pack_copies(PyObject*, Arguments arguments) {
  CopiedTensors copies = pack_copied_tensors(take_all(arguments[0]), static_cast<size_t>(to_integer(arguments[1])));
  const Ref records = from_bytes(std::as_bytes(std::span(copies.records)));
  return Ref(PyTuple_Pack(2, wrap_all(copies.blocks).get(), records.get()));
}

Ref unpack_copies(PyObject*, Arguments arguments) {
  const std::vector<Tensor> blocks = take_all(arguments[0]);
  for (const Tensor& block : blocks) count_copy(block.byte_length());
  std::vector<Tensor> tensors = unpack_copied_tensors(blocks, Bytes(arguments[1]).span());
  return wrap_all(tensors);
}

PyMethodDef methods[] = {method<linger, 0>("linger"), method<pack, 2>("pack"), method<unpack, 1>("unpack"), {}};
PyMethodDef functions[] = {method<open_link, 2>("open_link"),
                           method<accept_link, 2>("accept_link"),
                           method<pack_copies, 2>("pack_copied_tensors"),
                           method<unpack_copies, 2>("unpack_copied_tensors"),
                           method<set_before_frame, 1>("set_before_frame"),
                           method<is_host_gone, 0>("is_host_gone"),
                           {}};

}  // namespace

Link& LinkOwner::get() const {
  if (fork_detector_.inherited()) fail(Code::Unsupported, "A forked process cannot use its parent's link to Node.");
  return *link_;
}

bool may_have_queued_work() { return cuda::may_have_library_work() || must_run_before_frame(); }

void pack_head(Link& link, PyObject* list, std::span<const std::byte> body, std::vector<std::byte>& head) {
  const Py_ssize_t count = PyList_Size(list);
  if (count < 0) throw Raised{};
  std::vector<Tensor> tensors;
  if (count > 0) {
    tensors.reserve(static_cast<size_t>(count));
    for (Py_ssize_t i = 0; i < count; ++i) {
      PyObject* const entry = PyList_GetItem(list, i);
      if (Py_TYPE(entry) != Box<Tensor>::type && PyObject_HasAttrString(entry, "settle") != 0) {
        const Ref settled(PyObject_CallMethod(entry, "settle", "(O)", list));
      }
      tensors.push_back(Box<Tensor>::of(PyList_GetItem(list, i)));
    }
    if (PyList_SetSlice(list, 0, count, nullptr) != 0) throw Raised{};
  }
  if (cuda::may_have_library_work() ||
      std::ranges::any_of(tensors, [](const Tensor& tensor) { return tensor.device() != kHost; })) [[unlikely]] {
    without_gil([&] {
      finish_device_work(tensors, vouches(body));
      share_on_devices(tensors);
    });
  }
  if (count > 0) share_all(tensors);
  if (must_run_before_frame()) [[unlikely]] {
    try {
      const Ref finished(PyObject_CallNoArgs(before_frame));
    } catch (const Raised&) {
      // An error would fail the report of itself in the same way, and leave the call unanswered.
      if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw;
      PyErr_WriteUnraisable(before_frame);
    }
  }
  link.pack(std::move(tensors), body.size(), head);
}

Ref wrap_all(std::vector<Tensor>& tensors) {
  Ref tuple(PyTuple_New(static_cast<Py_ssize_t>(tensors.size())));
  Py_ssize_t index = 0;
  for (Tensor& tensor : tensors) PyTuple_SetItem(tuple.get(), index++, Box<Tensor>::make(std::move(tensor)).release());
  return tuple;
}

Ref to_frame(Link::Received received) {
  const Ref body = from_bytes(received.body);
  const Ref tensors = received.refusal ? make_error(*received.refusal) : wrap_all(received.tensors);
  return Ref(PyTuple_Pack(2, tensors.get(), body.get()));
}

void define_link(PyObject* module) {
  Self::define(module, "tensorspan._native.Link", {{Py_tp_methods, methods}});
  add_functions(module, functions);
}

}  // namespace tensorspan::python
