#include <algorithm>

#include "core/cuda/memory.h"
#include "core/cuda/transfer.h"
#include "core/link/device_share.h"
#include "core/memory/stats.h"
#include "core/tensor/cast.h"
#include "core/tensor/copy.h"
#include "node/binding.h"
#include "node/concepts.h"
#include "node/state.h"
#include "node/tensor_arguments.h"
#include "node/tensor_table.h"

namespace tensorspan {
namespace {

/// This is where `own` leaves a tensor's description. Building the same as JavaScript objects costs several times as
/// much.
struct Scratch {
  static constexpr size_t kLength = 5 + 2 * kMaxRank;

  explicit Scratch(napi_env env) : array(Napi::Persistent(Napi::Float64Array::New(env, kLength))) {
    values = array.Value().Data();
  }

  Napi::Reference<Napi::Float64Array> array;
  double* values;
};

/// This storage is the bytes of a typed array, good until JavaScript next runs.
class Borrowed final : public Storage {
 public:
  explicit Borrowed(std::span<std::byte> bytes) : Storage(bytes.data(), bytes.size()) {}
};

std::span<std::byte> typed_array_bytes(Napi::Value value) {
  napi_typedarray_type type{};
  size_t length = 0;
  void* data = nullptr;
  if (napi_get_typedarray_info(value.Env(), value, &type, &length, &data, nullptr, nullptr) != napi_ok) {
    fail(Code::InvalidArgument, "Expected a typed array.");
  }
  return {static_cast<std::byte*>(data), length * Napi::TypedArray(value.Env(), value).ElementSize()};
}

const Tensor& first_tensor(const Napi::CallbackInfo& info) { return tensors(info.Env()).get(to_integer(info[0])); }

Tensor upload(const Tensor& source, int device) {
  Task task;
  return cuda::copy_to(source, device, task);
}

void own(const Napi::CallbackInfo& info) {
  if (!info[1].IsObject()) fail(Code::InvalidArgument, "Expected the owner to be an object.");
  TensorTable& table = tensors(info.Env());
  const TensorId id = to_integer(info[0]);
  table.set_owner(id, info[1]);

  const Tensor& tensor = table.get(id);
  double* out = state<Scratch>(info.Env()).values;
  *out++ = static_cast<double>(tensor.dtype());
  *out++ = is_shared_anywhere(tensor);
  *out++ = tensor.storage()->read_only();
  *out++ = tensor.device();
  *out++ = static_cast<double>(tensor.rank());
  out = std::copy(tensor.shape().begin(), tensor.shape().end(), out);
  std::copy(tensor.strides().begin(), tensor.strides().end(), out);
}

napi_value create(const Napi::CallbackInfo& info) {
  const DType dtype = to_dtype(info[0]);
  const Dims shape = to_dims(info[1]);
  const Fill fill = info[2].ToBoolean() ? Fill::Zero : Fill::None;
  const int device = to_device(info[3]);
  return add_new(info.Env(), [&] { return cuda::empty_on(device, dtype, shape, fill); });
}

napi_value fill(const Napi::CallbackInfo& info) {
  const DType dtype = to_dtype(info[0]);
  const Dims shape = to_dims(info[1]);
  double value = info[2].As<Napi::Number>();
  const auto storage = std::make_shared<Borrowed>(std::as_writable_bytes(std::span(&value, 1)));
  const int device = to_device(info[3]);
  return add_new(info.Env(), [&] {
    // The value is converted once, then repeated.
    alignas(16) std::byte element[16];
    cast_into(Tensor(storage, DType::Float64, {}, {}, 0), dtype, element);
    const Dims strides(shape.size(), 0);
    if (device != kHost) return upload({std::make_shared<Borrowed>(element), dtype, shape, strides, 0}, device);
    Tensor result = Tensor::empty(dtype, shape);
    copy_strided(element, dtype, shape, strides, result.data());
    return result;
  });
}

napi_value from_array(const Napi::CallbackInfo& info) {
  const DType from = to_dtype(info[1]);
  const DType to = to_dtype(info[2]);
  const Dims shape = to_dims(info[3]);
  const bool is_counted = info[4].ToBoolean();
  const Tensor source(std::make_shared<Borrowed>(typed_array_bytes(info[0])), from, shape, contiguous_strides(shape),
                      0);
  const int device = to_device(info[5]);
  return add_new(info.Env(), [&] {
    if (device != kHost) return upload(from == to ? source : cast(source, to), device);
    Tensor result = Tensor::empty(to, shape);
    cast_into(source, to, result.data());
    if (is_counted) count_copy(result.byte_length());
    return result;
  });
}

void to_array(const Napi::CallbackInfo& call) {
  const Tensor source = to_tensor(call[0]);
  const DType dtype = to_dtype(call[1]);
  const Tensor target(std::make_shared<Borrowed>(typed_array_bytes(call[2])), dtype, {source.size()}, {1}, 0);
  cast_into(source, dtype, target.data());
}

napi_value first_out_of_range(const Napi::CallbackInfo& info) {
  const std::span<std::byte> bytes = typed_array_bytes(info[0]);
  if (info[0].As<Napi::TypedArray>().TypedArrayType() != napi_float64_array) {
    fail(Code::InvalidArgument, "Expected a Float64Array.");
  }
  const std::span values(reinterpret_cast<const double*>(bytes.data()), bytes.size() / sizeof(double));
  const std::optional<size_t> index = find_out_of_range(values, to_dtype(info[1]));
  return from_integer(info.Env(), index ? static_cast<int64_t>(*index) : -1);
}

napi_value retain(const Napi::CallbackInfo& info) { return add_tensor(info.Env(), first_tensor(info)); }

napi_value is_unchanged_file(const Napi::CallbackInfo& info) {
  return Napi::Boolean::New(info.Env(), first_tensor(info).storage()->as_unchanged_file() != nullptr);
}

napi_value view(const Napi::CallbackInfo& call) {
  Dims shape = to_dims(call[1]);
  Dims strides = to_dims(call[2]);
  const int64_t skipped = to_integer(call[3]);
  const Tensor& base = first_tensor(call);
  const int64_t offset = base.offset() + skipped * static_cast<int64_t>(info(base.dtype()).item_size);
  return add_tensor(call.Env(), Tensor(base.storage(), base.dtype(), std::move(shape), std::move(strides), offset));
}

napi_value cast_tensor(const Napi::CallbackInfo& info) {
  const DType dtype = to_dtype(info[1]);
  const Tensor source = to_tensor(info[0]);
  return add_new(info.Env(), [&] { return cast(source, dtype); });
}

void release(const Napi::CallbackInfo& info) { tensors(info.Env()).remove(to_integer(info[0])); }

napi_value stats(const Napi::CallbackInfo& info) {
  const MemoryStats memory = memory_stats();
  auto result = Napi::Object::New(info.Env());
  const auto set = [&](const char* name, uint64_t value) { result.Set(name, static_cast<double>(value)); };
  set("liveTensors", tensors(info.Env()).size());
  set("liveBytes", memory.live_bytes);
  set("pooledBytes", memory.pooled_bytes);
  const cuda::DeviceStats device = cuda::device_stats();
  set("liveDeviceBytes", device.live_bytes);
  set("pooledDeviceBytes", device.pooled_bytes);
  set("copies", memory.copies);
  set("copiedBytes", memory.copied_bytes);
  set("segments", memory.segments);
  set("segmentsCreated", memory.segments_created);
  return result;
}

napi_value dtype_table(const Napi::CallbackInfo& info) {
  auto rows = Napi::Array::New(info.Env());
  for (const DTypeInfo& type : dtypes()) {
    auto row = Napi::Object::New(info.Env());
    row.Set("name", std::string(type.name));
    row.Set("itemSize", static_cast<double>(type.item_size));
    rows.Set(rows.Length(), row);
  }
  return rows;
}

}  // namespace

void register_tensors(Napi::Env env, Napi::Object exports) {
  exports.Set("scratch", state<Scratch>(env).array.Value());
  define(exports, "dtypeTable", dtype_table);
  define(exports, "tensorOwn", own);
  define(exports, "tensorCreate", create);
  define(exports, "tensorFill", fill);
  define(exports, "tensorFromArray", from_array);
  define(exports, "tensorToArray", to_array);
  define(exports, "tensorRetain", retain);
  define(exports, "tensorIsUnchangedFile", is_unchanged_file);
  define(exports, "tensorView", view);
  define(exports, "tensorCast", cast_tensor);
  define(exports, "tensorRelease", release);
  define(exports, "findOutOfRange", first_out_of_range);
  define(exports, "memoryStats", stats);
}

}  // namespace tensorspan
