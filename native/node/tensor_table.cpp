#include "node/tensor_table.h"

#include "core/base/error.h"
#include "node/state.h"

namespace tensorspan {

TensorTable::TensorTable(napi_env env) : collector_(state<Collector>(env)) {}

TensorId TensorTable::add(Tensor tensor) {
  const TensorId id = ++last_id_;
  entries_.try_emplace(id, *this, id, std::move(tensor));
  return id;
}

void TensorTable::remove(TensorId id) {
  // The entry is destroyed outside the map, because another library's deleter may run.
  const auto node = entries_.extract(id);
}

void TensorTable::set_owner(TensorId id, napi_value owner) { collector_.watch(entry(id), owner); }

TensorTable::Entry& TensorTable::entry(TensorId id) {
  const auto found = entries_.find(id);
  if (found == entries_.end()) fail(Code::Disposed, "This tensor has been disposed.");
  return found->second;
}

TensorTable& tensors(napi_env env) { return state<TensorTable>(env); }

}  // namespace tensorspan
