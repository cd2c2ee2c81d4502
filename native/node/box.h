#pragma once

#include <napi.h>

#include <memory>

#include "node/binding.h"

namespace tensorspan {

/// A box is an opaque JavaScript value that holds a reference to a `T`, until it is emptied or collected.
template <typename T>
struct Box {
  using Content = std::shared_ptr<T>;

  static napi_value make(Napi::Env env, Content content) {
    auto held = std::make_unique<Content>(std::move(content));
    const napi_finalize finalize = [](napi_env, void* data, void*) { delete static_cast<Content*>(data); };
    napi_value box = nullptr;
    check(napi_create_external(env, held.get(), finalize, nullptr, &box));
    held.release();
    check(napi_type_tag_object(env, box, &tag()));
    return box;
  }

  /// Moving out of the result empties the box. Throws for an empty box, and for any other value.
  static Content& open(Napi::Value box) {
    bool is_ours = false;
    if (box.IsExternal()) check(napi_check_object_type_tag(box.Env(), box, &tag(), &is_ours));
    if (!is_ours) fail(Code::InvalidArgument, "Expected a native object of another kind.");
    Content& content = *box.As<Napi::External<Content>>().Data();
    if (!content) fail(Code::Disposed, "This object has been closed.");
    return content;
  }

 private:
  static const napi_type_tag& tag() {
    static const napi_type_tag unique{reinterpret_cast<uintptr_t>(&unique), 0x74656e736f727370};
    return unique;
  }
};

}  // namespace tensorspan
