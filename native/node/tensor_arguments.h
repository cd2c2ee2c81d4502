#pragma once

#include "node/binding.h"
#include "node/state.h"
#include "node/tensor_table.h"

// This header has what the functions that take and give tensors have in common.
namespace tensorspan {

inline DType to_dtype(Napi::Value value) {
  const int64_t index = to_integer(value);
  if (index < 0 || index >= std::ssize(dtypes())) fail(Code::DType, "No dtype has the index ", index, ".");
  return static_cast<DType>(index);
}

inline Dims to_dims(Napi::Value value) {
  if (!value.IsArray()) fail(Code::InvalidArgument, "Expected an array of integers.");
  const auto array = value.As<Napi::Array>();
  const uint32_t rank = array.Length();
  if (rank > kMaxRank) fail(Code::Shape, "A tensor has at most ", kMaxRank, " dims; got ", rank, ".");
  Dims dims(rank);
  for (uint32_t i = 0; i < rank; ++i) dims[i] = to_integer(array.Get(i));
  return dims;
}

/// Gives a copy, because a collection may drop the table's entry.
inline Tensor to_tensor_anywhere(Napi::Value id) { return tensors(id.Env()).get(to_integer(id)); }

/// Does the same for an array of ids.
inline std::vector<Tensor> to_tensors_anywhere(Napi::Value ids) {
  const auto array = ids.As<Napi::Array>();
  const uint32_t count = array.Length();
  TensorTable& table = tensors(ids.Env());
  std::vector<Tensor> found;
  found.reserve(count);
  for (uint32_t i = 0; i < count; ++i) found.push_back(table.get(to_integer(array.Get(i))));
  return found;
}

/// Gives a tensor for work that reads the elements. It refuses a tensor on a GPU before anything is allocated, even an
/// empty one.
inline Tensor to_tensor(Napi::Value id) {
  Tensor tensor = to_tensor_anywhere(id);
  if (tensor.device() != kHost) fail_on_device(tensor.device());
  return tensor;
}

inline int to_device(Napi::Value value) { return value.IsUndefined() ? kHost : static_cast<int>(to_integer(value)); }

/// Enters it in the table, and gives its id.
inline napi_value add_tensor(napi_env env, Tensor tensor) {
  return from_integer(env, tensors(env).add(std::move(tensor)));
}

/// Does the same for several, as an array.
inline Napi::Array add_tensors(Napi::Env env, std::vector<Tensor> made) {
  TensorTable& table = tensors(env);
  Napi::Array ids = Napi::Array::New(env, made.size());
  uint32_t index = 0;
  for (Tensor& tensor : made) ids.Set(index++, from_integer(env, table.add(std::move(tensor))));
  return ids;
}

/// Adds what `make` allocates. Memory may only be short because of tensors that nobody can reach any more.
template <typename Make>
napi_value add_new(napi_env env, Make make) {
  try {
    return add_tensor(env, make());
  } catch (const Error& error) {
    if (error.code() != Code::OutOfMemory) throw;
  }
  state<Collector>(env).collect_now();
  return add_tensor(env, make());
}

}  // namespace tensorspan
