#include "node/binding.h"
#include "node/concepts.h"
#include "node/state.h"
#include "node/tensor_table.h"
#include "node/uncounted_buffer.h"

// Only its finalizer can tell that a buffer's memory is unused. The ArrayBuffer object is no guide, because a
// transfer moves the memory to another one. So buffers are not among the things that the `Collector` sweeps.
namespace tensorspan {
namespace {

using Hold = std::shared_ptr<StoragePtr>;

struct Finalizer {
  Hold hold;
  std::shared_ptr<std::atomic<int64_t>> freed;

  void operator()() const {
    const StoragePtr storage = std::move(*hold);
    if (storage.use_count() == 1) *freed += static_cast<int64_t>(storage->size());
  }

  static void run(napi_env, void*, void* hint) { (*std::unique_ptr<Finalizer>(static_cast<Finalizer*>(hint)))(); }
};

napi_value create_buffer(const Napi::CallbackInfo& info) {
  TensorTable& table = tensors(info.Env());
  const TensorId id = to_integer(info[0]);
  const Tensor& tensor = table.get(id);
  if (!tensor.is_contiguous() || tensor.storage()->read_only()) {
    fail(Code::Unsupported, "Only a contiguous, writable tensor has a buffer.");
  }
  if (tensor.size() == 0) return Napi::ArrayBuffer::New(info.Env(), 0);

  tensor.storage()->expose();
  const Hold hold = std::make_shared<StoragePtr>(tensor.storage());
  const Finalizer release{hold, state<Collector>(info.Env()).freed()};
  // Another addon's deleter may expect this thread, so imported memory waits for a Node-API finalizer.
  if (tensor.is_shared()) {
    if (napi_value buffer = create_uncounted_buffer(info.Env(), tensor.data(), tensor.byte_length(), release))
      return buffer;
  }

  auto* finalizer = new Finalizer(release);
  napi_value buffer = nullptr;
  const napi_status status = napi_create_external_arraybuffer(info.Env(), tensor.data(), tensor.byte_length(),
                                                              Finalizer::run, finalizer, &buffer);
  if (status == napi_no_external_buffers_allowed) {
    delete finalizer;
    fail(Code::Unsupported, "This runtime forbids buffers over native memory, as Electron does, so `data` is not ",
         "available. Read values with toArray(), and make tensors from typed arrays with tensor().");
  }
  // After any other failure Node may or may not have run the finalizer, so only the storage is safe to drop.
  if (status != napi_ok) hold->reset();
  check(status);
  table.buffer_hold(id) = hold;
  return buffer;
}

void detach_buffer(const Napi::CallbackInfo& info) {
  const Hold hold = tensors(info.Env()).buffer_hold(to_integer(info[0])).lock();
  bool is_detached = false;
  check(napi_is_detached_arraybuffer(info.Env(), info[1], &is_detached));
  if (!is_detached && napi_detach_arraybuffer(info.Env(), info[1]) == napi_ok && hold) hold->reset();
}

}  // namespace

void register_buffers(Napi::Env, Napi::Object exports) {
  define(exports, "bufferCreate", create_buffer);
  define(exports, "bufferDetach", detach_buffer);
}

}  // namespace tensorspan
