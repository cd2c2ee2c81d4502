#pragma once

#include <napi.h>

#include <string>
#include <vector>

#include "core/item/item.h"

/// How a checkpoint's items cross to and from JavaScript. The layouts are in src/native/checkpoint.ts.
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
  /// For any thread, once. The items stay this object's.
  std::span<const CompactItem> build();
  /// The same, where there is one item.
  Item build_one();

 private:
  /// The items, of which the described ones are empty until `build`, and then the parts of those.
  std::vector<CompactItem> slots_;
  Packed descriptions_;
};

/// A value whose items are on their way to JavaScript.
class ItemsOut {
 public:
  /// For any thread. The items of `root` are positions in `items`.
  ItemsOut(Value root, std::vector<Item> items);
  /// Enters the tensors in the table. Only once.
  napi_value deliver(Napi::Env env);

 private:
  std::string wire_;
  std::vector<Tensor> tensors_;
};

}  // namespace tensorspan
