#pragma once

#include <napi.h>

#include <memory>
#include <vector>

#include "core/value/value.h"

namespace tensorspan {

/// Prepares an index's metadata on a job's thread. Packed lists skip the codec: V8 cuts strings out of one large string
/// many times faster than it decodes each from UTF-8.
class MetadataOut {
 public:
  /// `metadata` outlives this.
  explicit MetadataOut(const Value& metadata);

  /// The metadata, with null in the place of each packed list.
  Value values = Value::of(Value::Kind::Dict);
  /// A list of each key that has a type, and that type, in turn.
  Value types = Value::of(Value::Kind::List);

  /// Makes an array of `PackedList`, which src/native/checkpoint.ts describes.
  napi_value deliver_lists(Napi::Env env) const;

 private:
  struct List {
    const Value* key;
    const Value* packed;
    std::unique_ptr<char16_t[]> units;
    std::vector<uint32_t> ends;
    /// The elements that are not UTF-8, by position.
    std::vector<std::pair<size_t, std::string_view>> binary;
  };
  static void transcode(List& list);

  std::vector<List> lists_;
};

}  // namespace tensorspan
