#pragma once

#include <node_api.h>

#include <cstdint>
#include <memory>
#include <unordered_map>

#include "core/tensor/tensor.h"
#include "node/collector.h"

namespace tensorspan {

/// Counts up from 1 and is never used again, so a stale id cannot name another tensor. It is a safe integer that can
/// outgrow 32 bits: convert it with `to_integer` and `from_integer`, or pass it in a Float64Array.
using TensorId = int64_t;

/// The table holds the tensors that JavaScript can name in one environment. For that environment's thread only.
class TensorTable {
 public:
  explicit TensorTable(napi_env env);

  /// The caller must hand the id to JavaScript's `adopt`, or `remove` it. Invalidates no reference.
  TensorId add(Tensor tensor);

  /// Throws `Code::Disposed`. The reference is good until JavaScript next runs or the collector is next used.
  const Tensor& get(TensorId id) { return entry(id).tensor; }

  /// Does nothing for an id that is not in the table.
  void remove(TensorId id);

  /// From now on the entry goes when `owner` is collected. This is where a new tensor's memory presses on the
  /// collector.
  void set_owner(TensorId id, napi_value owner);

  /// Gives the reference to the storage that the tensor's ArrayBuffer holds, if it has one.
  std::weak_ptr<BufferHold>& buffer_hold(TensorId id) { return entry(id).buffer_hold; }

  size_t size() const { return entries_.size(); }

 private:
  struct Entry final : Watched {
    Entry(TensorTable& table, TensorId id, Tensor tensor) : table(table), id(id), tensor(std::move(tensor)) {}
    void collected() noexcept override { table.remove(id); }

    TensorTable& table;
    TensorId id;
    Tensor tensor;
    std::weak_ptr<BufferHold> buffer_hold;
  };

  Entry& entry(TensorId id);

  Collector& collector_;
  std::unordered_map<TensorId, Entry> entries_;
  TensorId last_id_ = 0;
};

TensorTable& tensors(napi_env env);

}  // namespace tensorspan
