#pragma once

#include "core/checkpoint/name_table.h"
#include "core/file/file.h"
#include "core/value/value.h"

namespace tensorspan::mega {

/// One of TensorPlay's JSON objects from tensor names to text.
class NameMap {
 public:
  /// Reads the JSON that the metadata has under `key`, if any.
  NameMap(const File& file, const Value& metadata, std::string_view key);
  NameMap(const NameMap&) = delete;

  /// Empty when the name is absent. It is quickest when the names are asked for in the object's order.
  std::string_view operator[](std::string_view name) const;

 private:
  struct Pair {
    std::string_view name;
    std::string_view text;
  };
  struct Listener;

  /// The pairs point into this.
  std::string json_;
  std::vector<Pair> pairs_;
  std::optional<NameTable<Pair>> table_;
  mutable size_t next_ = 0;
};

}  // namespace tensorspan::mega
