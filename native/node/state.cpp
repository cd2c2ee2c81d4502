#include "node/state.h"

#include <utility>
#include <vector>

#include "node/binding.h"

namespace tensorspan {
namespace {

using States = std::vector<std::pair<const void*, std::shared_ptr<void>>>;

States& states_of(napi_env env) {
  void* data = nullptr;
  check(napi_get_instance_data(env, &data));
  return *static_cast<States*>(data);
}

void destroy_states(napi_env, void* data, void*) {
  const std::unique_ptr<States> states(static_cast<States*>(data));
  while (!states->empty()) {
    // The state is taken out of the list first, because its destructor may look up an older one.
    const auto last = std::move(states->back());
    states->pop_back();
  }
}

}  // namespace

void create_state(napi_env env) {
  auto states = std::make_unique<States>();
  check(napi_set_instance_data(env, states.get(), destroy_states, nullptr));
  states.release();
}

void* detail::find_state(napi_env env, const void* key) {
  for (const auto& [candidate, value] : states_of(env)) {
    if (candidate == key) return value.get();
  }
  return nullptr;
}

void detail::add_state(napi_env env, const void* key, std::shared_ptr<void> value) {
  states_of(env).emplace_back(key, std::move(value));
}

}  // namespace tensorspan
