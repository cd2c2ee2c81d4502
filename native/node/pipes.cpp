#include "node/pipes.h"

#include <unordered_map>
#include <vector>

#include "core/os/file_status.h"
#include "core/os/wait.h"
#include "node/binding.h"
#include "node/bridge.h"
#include "node/state.h"

namespace tensorspan {
namespace {

/// One environment's pipes. They close when it ends, even if that is by termination, which runs no `finally`.
struct Pipes {
  /// A descriptor that was on its way to a stream when the thread was terminated. Node may or may not have closed it,
  /// and its number may have been reused, which the pipe's identity tells.
  struct Stray {
    int descriptor;
    os::FileStatus::Identity identity;
  };

  explicit Pipes(napi_env) {}
  ~Pipes() {
    for (const auto& [descriptor, identity] : strays) {
      if (const auto status = os::status_of(descriptor); status && status->identity == identity) {
        Descriptor(descriptor).reset();
      }
    }
  }

  std::unordered_map<int64_t, std::shared_ptr<os::Pipe>> by_id;
  int64_t last_id = 0;
  std::vector<Stray> strays;
};

napi_value open_pipe(const Napi::CallbackInfo& info) {
  Pipes& pipes = state<Pipes>(info.Env());
  pipes.by_id.emplace(++pipes.last_id, std::make_shared<os::Pipe>(os::open_pipe(info[0].ToBoolean())));
  return from_integer(info.Env(), pipes.last_id);
}

napi_value read_pipe(const Napi::CallbackInfo& info) {
  os::Pipe& pipe = *to_pipe(info[0]);
  const std::optional<size_t> size = os::read_available(pipe.read_end.get(), to_bytes(info[1]));
  // A pipe that has ended would count as having input from now on.
  if (!size) pipe.read_end.reset();
  return from_integer(info.Env(), static_cast<int64_t>(size.value_or(0)));
}

Napi::Boolean has_input(const Napi::CallbackInfo& info) {
  os::Watch pipes[] = {{to_pipe(info[0])->read_end.get()}, {to_pipe(info[1])->read_end.get()}};
  return Napi::Boolean::New(info.Env(), os::wait(pipes, 0));
}

void check_spare_descriptors(const Napi::CallbackInfo&) {
  // This is more than starting a process or connecting to it takes.
  os::Pipe spare[16];
  for (os::Pipe& pipe : spare) pipe = os::open_pipe(true);
}

}  // namespace

const std::shared_ptr<os::Pipe>& to_pipe(Napi::Value id) {
  const auto& by_id = state<Pipes>(id.Env()).by_id;
  const auto found = by_id.find(to_integer(id));
  if (found == by_id.end()) fail(Code::InvalidArgument, "The pipe is closed.");
  return found->second;
}

napi_value open_stream(Napi::Value open, int descriptor) {
  const Napi::Env env = open.Env();
  auto& strays = state<Pipes>(env).strays;
  Descriptor copy = os::duplicate(descriptor);
  const auto status = copy ? os::status_of(copy.get()) : std::nullopt;
  if (!status) fail_system("watch a pipe");
  const napi_value argument = from_integer(env, copy.get());
  strays.push_back({copy.release(), status->identity});
  napi_value stream = nullptr;
  check(napi_call_function(env, env.Undefined(), open, 1, &argument, &stream));
  strays.pop_back();
  return stream;
}

void register_pipes(Napi::Object exports) {
  define(exports, "openPipe", open_pipe);
  define(exports, "openPipeStream",
         [](const Napi::CallbackInfo& info) { return open_stream(info[1], to_pipe(info[0])->read_end.get()); });
  define(exports, "pipeWriterForThread",
         [](const Napi::CallbackInfo& info) { return from_integer(info.Env(), to_pipe(info[0])->write_end.get()); });
  define(exports, "readPipe", read_pipe);
  define(exports, "hasInput", has_input);
  define(exports, "closePipe",
         [](const Napi::CallbackInfo& info) { state<Pipes>(info.Env()).by_id.erase(to_integer(info[0])); });
  define(exports, "checkSpareDescriptors", check_spare_descriptors);
}

}  // namespace tensorspan
