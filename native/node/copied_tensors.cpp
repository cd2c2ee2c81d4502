#include <cstring>

#include "core/base/error.h"
#include "core/link/copied_tensors.h"
#include "core/memory/stats.h"
#include "node/binding.h"
#include "node/bridge.h"
#include "node/tensor_arguments.h"
#include "node/tensor_table.h"

namespace tensorspan {
namespace {

Napi::Object pack(const Napi::CallbackInfo& info) {
  const Napi::Env env = info.Env();
  CopiedTensors copies = pack_copied_tensors(to_tensors_anywhere(info[0]), static_cast<size_t>(to_integer(info[1])));
  Napi::Array sizes = Napi::Array::New(env, copies.blocks.size());
  uint32_t index = 0;
  for (const Tensor& block : copies.blocks) sizes.Set(index++, from_integer(env, block.size()));
  Napi::Object result = Napi::Object::New(env);
  result.Set("records", Napi::Buffer<int64_t>::Copy(env, copies.records.data(), copies.records.size()));
  result.Set("sizes", sizes);
  result.Set("blocks", add_tensors(env, std::move(copies.blocks)));
  return result;
}

Napi::Array unpack(const Napi::CallbackInfo& info) {
  const std::vector<Tensor> blocks = to_tensors_anywhere(info[0]);
  for (const Tensor& block : blocks) count_copy(block.byte_length());
  return add_tensors(info.Env(), unpack_copied_tensors(blocks, to_bytes(info[1])));
}

void fill_block(const Napi::CallbackInfo& info) {
  const Tensor& block = tensors(info.Env()).get(to_integer(info[0]));
  const int64_t offset = to_integer(info[1]);
  const auto chunk = to_bytes(info[2]);
  if (offset < 0 || offset > block.size() - std::ssize(chunk))
    fail(Code::Protocol, "A chunk reaches outside its block.");
  std::memcpy(block.data() + offset, chunk.data(), chunk.size());
  // Left to the collector, chunks pile up, and each new one takes fresh pages.
  Napi::ArrayBuffer memory = info[2].As<Napi::TypedArray>().ArrayBuffer();
  if (memory.ByteLength() == chunk.size()) memory.Detach();
}

}  // namespace

void register_copied_tensors(Napi::Object exports) {
  define(exports, "packCopiedTensors", pack);
  define(exports, "fillBlock", fill_block);
  define(exports, "unpackCopiedTensors", unpack);
}

}  // namespace tensorspan
