#include "core/display/display.h"
#include "node/binding.h"
#include "node/box.h"
#include "node/concepts.h"
#include "node/items.h"
#include "node/tensor_table.h"

namespace tensorspan {
namespace {

napi_value to_bundle(Napi::Env env, const display::Shown& shown) {
  auto bundle = Napi::Object::New(env);
  bundle.Set("text/html", shown.html);
  bundle.Set("text/plain", shown.text);
  return bundle;
}

napi_value show_tensor(const Napi::CallbackInfo& info) {
  return to_bundle(info.Env(), display::show_tensor({Item::plain(tensors(info.Env()).get(to_integer(info[0]))), {}}));
}

napi_value show_item(const Napi::CallbackInfo& info) {
  return to_bundle(info.Env(), display::show_tensor({ItemsIn(info[0], info[1]).build_one(), {}}));
}

napi_value show_index(const Napi::CallbackInfo& info) {
  return to_bundle(info.Env(), display::show_checkpoint(*Box<const Index>::open(info[0])));
}

napi_value show_notice(const Napi::CallbackInfo& info) {
  const auto text = [&](size_t at) { return info[at].As<Napi::String>().Utf8Value(); };
  return to_bundle(info.Env(), display::show_notice(text(0), text(1), text(2)));
}

}  // namespace

void register_display(Napi::Env, Napi::Object exports) {
  define(exports, "displayTensor", show_tensor);
  define(exports, "displayItem", show_item);
  define(exports, "displayIndex", show_index);
  define(exports, "displayNotice", show_notice);
}

}  // namespace tensorspan
