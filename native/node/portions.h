#pragma once

#include <napi.h>

#include <functional>
#include <string>
#include <vector>

#include "core/value/value.h"

namespace tensorspan {

/// A value in portions, each so small that JavaScript can decode it between two turns of its event loop.
/// src/native/checkpoint.ts describes the form.
class Portions {
 public:
  /// May run on any thread.
  explicit Portions(Value value);
  /// Makes a container of the children that `child_at` gives, which never exist all at once.
  Portions(Value::Kind kind, size_t count, const std::function<Value(size_t)>& child_at);

  napi_value deliver(Napi::Env env) const;

 private:
  /// The wire has a whole value, or a list of some of the parent's children. It is empty for a container in portions.
  std::string wire_;
  uint8_t tag_ = 0;
  std::vector<Portions> portions_;

  Portions() = default;
  void add_list(std::vector<Value>& children);
};

}  // namespace tensorspan
