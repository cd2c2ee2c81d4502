// Opening and closing a connection, its control socket and its status.
#include "core/connection/names.h"
#include "node/binding.h"
#include "node/bridge.h"
#include "node/connections.h"
#include "node/pipes.h"
#include "node/state.h"

namespace tensorspan {
namespace {

napi_value pair_connection(const Napi::CallbackInfo& info) {
  auto [connection, inheritance] = HostConnection::pair();
  return from_integer(info.Env(), state<Connections>(info.Env()).add(std::move(connection), std::move(inheritance)));
}

Napi::Value dial_connection(const Napi::CallbackInfo& info) {
  const Napi::Env env = info.Env();
  auto dialled = HostConnection::dial(info[0].As<Napi::String>().Utf8Value());
  if (const auto* failure = std::get_if<os::DialFailure>(&dialled)) {
    return Napi::String::New(env, *failure == os::DialFailure::Busy ? "busy" : "absent");
  }
  Napi::Object result = Napi::Object::New(env);
  if (const auto* stranger = std::get_if<os::SocketPeer>(&dialled)) {
    result.Set("pid", from_integer(env, stranger->process));
    result.Set("otherUser", stranger->user);
  } else {
    auto& connection = std::get<std::unique_ptr<HostConnection>>(dialled);
    result.Set("pid", from_integer(env, connection->server_process()));
    result.Set("id", from_integer(env, state<Connections>(env).add(std::move(connection))));
  }
  return result;
}

Napi::Object read_reports(const Napi::CallbackInfo& info) {
  const HostControlSocket::Reports reports = to_connection(info[0]).control().read_reports();
  Napi::Object result = Napi::Object::New(info.Env());
  if (reports.greeting) result.Set("greeting", *reports.greeting);
  if (reports.latest) result.Set("latest", *reports.latest);
  result.Set("hasEnded", reports.has_ended);
  return result;
}

Napi::Array list_served_names(const Napi::CallbackInfo& info) {
  Napi::Array names = Napi::Array::New(info.Env());
  for (const std::string& name : served_names()) names.Set(names.Length(), name);
  return names;
}

}  // namespace

void register_connection(Napi::Object exports) {
  using Info = const Napi::CallbackInfo&;
  define(exports, "isServerName", [](Info info) {
    return Napi::Boolean::New(info.Env(), is_server_name(info[0].As<Napi::String>().Utf8Value()));
  });
  define(exports, "servedNames", list_served_names);
  define(exports, "pairConnection", pair_connection);
  define(exports, "dialConnection", dial_connection);
  define(exports, "openWakeStream",
         [](Info info) { return open_stream(info[1], to_connection(info[0]).own_wake_signal().waiting_end()); });
  define(exports, "offerChannels", [](Info info) { to_connection(info[0]).offer(); });
  define(exports, "sendControl", [](Info info) { to_connection(info[0]).control().send(to_bytes(info[1])); });
  define(exports, "hasNewReports",
         [](Info info) { return Napi::Boolean::New(info.Env(), to_connection(info[0]).control().has_news()); });
  define(exports, "readReports", read_reports);
  define(exports, "hangUp", [](Info info) { to_connection(info[0]).control().hang_up(); });
  define(exports, "closeConnection", [](Info info) { state<Connections>(info.Env()).remove(to_integer(info[0])); });
  define(exports, "runningCall", [](Info info) {
    return from_integer(info.Env(), static_cast<int64_t>(to_connection(info[0]).status().running()));
  });
  define(exports, "lastStartedCall", [](Info info) {
    return from_integer(info.Env(), static_cast<int64_t>(to_connection(info[0]).status().last_started()));
  });
  define(exports, "recallCalls", [](Info info) {
    const auto last = static_cast<uint64_t>(to_integer(info[1]));
    return from_integer(info.Env(), static_cast<int64_t>(to_connection(info[0]).status().raise_ahead_mark(last)));
  });
  define(exports, "countCancel", [](Info info) { to_connection(info[0]).status().count_cancel(); });
}

}  // namespace tensorspan
