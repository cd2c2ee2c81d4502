#include "node/binding.h"
#include "node/concepts.h"
#include "node/state.h"
#include "node/tensor_table.h"
#include "node/uncounted_buffer.h"

// Only its finalizer can tell that a buffer's memory is unused. The ArrayBuffer object is no guide, because a
// transfer moves the memory to another one. So buffers are not among the things that the `Collector` sweeps.
namespace tensorspan {
namespace {

using BufferHoldPtr = std::shared_ptr<BufferHold>;

napi_value create_counted_buffer(napi_env env, const Tensor& tensor, const BufferHoldPtr& hold) {
  auto* hint = new BufferHoldPtr(hold);
  const napi_finalize finalize = [](napi_env, void*, void* held) { delete static_cast<BufferHoldPtr*>(held); };
  napi_value buffer = nullptr;
  const napi_status status =
      napi_create_external_arraybuffer(env, tensor.data(), tensor.byte_length(), finalize, hint, &buffer);
  if (status == napi_no_external_buffers_allowed) {
    delete hint;
    fail(Code::Unsupported, "This runtime forbids buffers over native memory, as Electron does, so `data` is not ",
         "available. Read values with toArray(), and make tensors from typed arrays with tensor().");
  }
  // After any other failure Node may or may not have run the finalizer, so only the storage is safe to drop.
  if (status != napi_ok) hold->drop();
  check(status);
  return buffer;
}

napi_value create_buffer(const Napi::CallbackInfo& info) {
  TensorTable& table = tensors(info.Env());
  const TensorId id = to_integer(info[0]);
  const Tensor& tensor = table.get(id);
  if (!tensor.is_contiguous() || tensor.storage()->read_only()) {
    fail(Code::Unsupported, "Only a contiguous, writable tensor has a buffer.");
  }
  if (tensor.size() == 0) return Napi::ArrayBuffer::New(info.Env(), 0);

  tensor.storage()->expose();
  const auto hold = std::make_shared<BufferHold>(tensor.storage(), state<Collector>(info.Env()).ledger());
  table.buffer_hold(id) = hold;
  napi_value buffer = create_uncounted_buffer(info.Env(), tensor.data(), tensor.byte_length(), hold);
  return buffer != nullptr ? buffer : create_counted_buffer(info.Env(), tensor, hold);
}

void detach_buffer(const Napi::CallbackInfo& info) {
  const BufferHoldPtr hold = tensors(info.Env()).buffer_hold(to_integer(info[0])).lock();
  bool is_detached = false;
  check(napi_is_detached_arraybuffer(info.Env(), info[1], &is_detached));
  if (!is_detached && napi_detach_arraybuffer(info.Env(), info[1]) == napi_ok && hold) hold->drop();
}

Napi::Boolean release_leaving_buffer(const Napi::CallbackInfo& info) {
  TensorTable& table = tensors(info.Env());
  const TensorId id = to_integer(info[0]);
  const BufferHoldPtr hold = table.buffer_hold(id).lock();
  const int64_t bytes = hold ? hold->outlive_tensor() : 0;
  table.remove(id);
  return Napi::Boolean::New(info.Env(), state<Collector>(info.Env()).note_outliving_buffer(bytes));
}

}  // namespace

void register_buffers(Napi::Env, Napi::Object exports) {
  define(exports, "bufferCreate", create_buffer);
  define(exports, "bufferDetach", detach_buffer);
  define(exports, "tensorReleaseLeavingBuffer", release_leaving_buffer);
}

}  // namespace tensorspan
