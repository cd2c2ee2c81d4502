#include "core/checkpoint/read/versions.h"

#include "node/box.h"
#include "node/concepts.h"
#include "node/jobs.h"

namespace tensorspan {
namespace {

/// An `OpenedFile` of src/native/checkpoint.ts.
Napi::Object from_opened_file(Napi::Env env, const OpenedFile& file) {
  const os::FileStatus& status = file.status;
  auto result = Napi::Object::New(env);
  result.Set("path", file.path);
  result.Set("inode", Napi::BigInt::New(env, status.identity.number));
  result.Set("size", Napi::BigInt::New(env, status.size));
  result.Set("modified", Napi::BigInt::New(env, int64_t{status.modified.count()}));
  result.Set("changed", Napi::BigInt::New(env, int64_t{status.changed.count()}));
  result.Set("hasWriter", file.has_writer);
  return result;
}

napi_value list_opened_files(const Napi::CallbackInfo& info) {
  return start_job(info.Env(), [held = Box<const Index>::open(info[0])](Task&) -> Finish {
    return [files = opened_files(*held), has_checksums = has_all_checksums(*held)](Napi::Env env) {
      auto list = Napi::Array::New(env, files.size());
      for (uint32_t at = 0; at < files.size(); ++at) list.Set(at, from_opened_file(env, files[at]));
      auto result = Napi::Object::New(env);
      result.Set("files", list);
      result.Set("hasChecksums", has_checksums);
      return result;
    };
  });
}

napi_value take_fingerprint(const Napi::CallbackInfo& info) {
  return start_job(info.Env(), [held = Box<const Index>::open(info[0])](Task& task) -> Finish {
    return [hex = fingerprint(*held, task).hex()](Napi::Env env) { return Napi::String::New(env, hex); };
  });
}

}  // namespace

void register_versions(Napi::Env, Napi::Object exports) {
  define(exports, "indexFiles", list_opened_files);
  define(exports, "indexFingerprint", take_fingerprint);
}

}  // namespace tensorspan
