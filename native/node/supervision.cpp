// The process of a worker that this thread starts.
#include "core/os/processes.h"
#include "node/binding.h"
#include "node/bridge.h"
#include "node/connections.h"
#include "node/pipes.h"
#include "node/tensor_arguments.h"

namespace tensorspan {
namespace {

napi_value start_worker_process(const Napi::CallbackInfo& info) {
  const Napi::Env env = info.Env();
  ConnectedWorker& worker = to_worker(info[0]);
  const Descriptor inherited[] = {std::move(to_pipe(info[1])->write_end), std::move(to_pipe(info[2])->write_end),
                                  std::move(worker.inheritance)};
  const napi_value numbers[] = {from_integer(env, inherited[0].get()), from_integer(env, inherited[1].get()),
                                from_integer(env, inherited[2].get())};
  worker.is_starting = true;
  worker.older_children = os::children_of_this_thread();
  napi_value child = nullptr;
  napi_value pid = nullptr;
  check(napi_call_function(env, env.Undefined(), info[3], std::size(numbers), numbers, &child));
  check(napi_get_named_property(env, child, "pid", &pid));
  if (const Napi::Value id(env, pid); id.IsNumber()) worker.process = static_cast<os::ProcessId>(to_integer(id));
  worker.is_starting = false;
  return child;
}

void request_fork(const Napi::CallbackInfo& info) {
  ConnectedWorker& worker = to_worker(info[1]);
  worker.life_pipe = to_pipe(info[4]);
  const Descriptor inherited[] = {std::move(to_pipe(info[2])->write_end), std::move(to_pipe(info[3])->write_end),
                                  std::move(worker.inheritance), std::move(worker.life_pipe->write_end)};
  const int numbers[] = {inherited[0].get(), inherited[1].get(), inherited[2].get(), inherited[3].get()};
  to_connection(info[0]).control().send_descriptors(numbers);
}

Termination::Output to_output(Napi::Value pipe, Napi::Value target) {
  if (!target.IsString()) return {to_pipe(pipe), std::nullopt};
  const bool is_stdout = target.As<Napi::String>().Utf8Value() == "stdout";
  return {to_pipe(pipe), is_stdout ? os::StandardStream::Output : os::StandardStream::Error};
}

void prepare_for_termination(const Napi::CallbackInfo& info) {
  const auto text = [&](size_t at) { return info[at].As<Napi::String>().Utf8Value(); };
  to_worker(info[0]).termination.emplace(info[1].As<Napi::Number>().DoubleValue(), text(2), text(3),
                                         to_output(info[4], info[5]), to_output(info[6], info[7]));
}

void kill_worker(const Napi::CallbackInfo& info) {
  if (const os::ProcessId process = to_worker(info[0]).process; process != 0) os::kill_group(process);
}

}  // namespace

void register_supervision(Napi::Object exports) {
  using Info = const Napi::CallbackInfo&;
  define(exports, "startWorkerProcess", start_worker_process);
  define(exports, "requestFork", request_fork);
  define(exports, "adoptWorkerProcess",
         [](Info info) { to_worker(info[0]).process = static_cast<os::ProcessId>(to_integer(info[1])); });
  define(exports, "followSigtermHandler", [](Info) { StopNotice::follow_handler(); });
  define(exports, "prepareForTermination", prepare_for_termination);
  define(exports, "killWorker", kill_worker);
  define(exports, "reapWorker", [](Info info) { return Napi::Boolean::New(info.Env(), to_worker(info[0]).reap()); });
  define(exports, "forgetWorkerProcess", [](Info info) { to_worker(info[0]).process = 0; });
  define(exports, "isLingering",
         [](Info info) { return Napi::Boolean::New(info.Env(), to_connection(info[0]).link().is_peer_lingering()); });
  define(exports, "lendsTensor", [](Info info) {
    return Napi::Boolean::New(info.Env(), to_connection(info[0]).link().lends(*to_tensor_anywhere(info[1]).storage()));
  });
  define(exports, "borrowsExportedMemory", [](Info info) {
    return Napi::Boolean::New(info.Env(), to_connection(info[0]).link().borrows_exported_memory());
  });
}

}  // namespace tensorspan
