#pragma once

#include <napi.h>

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "core/item/item.h"
#include "node/portions.h"

/// How a checkpoint's items cross to and from JavaScript. src/native/checkpoint.ts describes the buffers.
namespace tensorspan {

/// A copy of a buffer's bytes, which `parse` can read on any thread.
class Packed {
 public:
  explicit Packed(Napi::Value buffer);
  Value parse() const;

 private:
  std::vector<std::byte> bytes_;
};

napi_value to_buffer(Napi::Env env, const std::string& wire);

/// Items that JavaScript has passed, with references of their own.
class ItemsIn {
 public:
  ItemsIn(Napi::Value ids, Napi::Value descriptions);
  /// Builds the items, once, on any thread. They stay this object's.
  std::span<const CompactItem> build();
  /// Builds the item of a table that has only one.
  Item build_one();

 private:
  /// The slots have the items, and then the parts of the described ones. A described item is empty until `build`.
  std::vector<CompactItem> slots_;
  Packed descriptions_;
};

/// A value whose items are on their way to JavaScript.
class ItemsOut {
 public:
  /// These two give the slot by which the value names what they add. All but `deliver` may run on any thread.
  size_t add(Tensor tensor);
  size_t add(Item item);
  /// Call this after the last `add`.
  void set_value(Portions value);
  /// Makes a `Loaded`. It may be called only once.
  napi_value deliver(Napi::Env env);

 private:
  Value described_ = Value::of(Value::Kind::List);
  std::optional<Portions> value_;
  std::optional<Portions> descriptions_;
  std::deque<Tensor> tensors_;
};

}  // namespace tensorspan
