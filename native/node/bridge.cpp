#include "node/bridge.h"

#include <fcntl.h>

#include <algorithm>
#include <atomic>

#include "node/binding.h"
#include "node/descriptors.h"
#include "node/peers.h"
#include "node/tensor_table.h"

namespace tensorspan {
namespace {

Napi::Array open_link(const Napi::CallbackInfo& info) {
  auto [ours, theirs] = socket_pair();
  Napi::Array pair = Napi::Array::New(info.Env(), 2);
  pair.Set(0U, from_integer(info.Env(), peers(info.Env()).add(std::move(ours))));
  pair.Set(1U, hand_over(info.Env(), std::move(theirs)));
  return pair;
}

void supervise(const Napi::CallbackInfo& info) {
  Peer& peer = peers(info.Env()).get(info[0]);
  peer.pid = static_cast<pid_t>(to_integer(info[1]));
  peer.older_children.reset();
}

void prepare_for_termination(const Napi::CallbackInfo& info) {
  // Node closes its own descriptors before the addon hears that the thread has ended.
  const auto copy = [&](size_t at) {
    return Descriptor(fcntl(static_cast<int>(to_integer(info[at])), F_DUPFD_CLOEXEC, 0));
  };
  const auto output = [&](size_t at) {
    return Termination::Output{copy(at), static_cast<int>(to_integer(info[at + 1]))};
  };
  const auto text = [&](size_t at) { return info[at].As<Napi::String>().Utf8Value(); };
  const double limit = info[1].As<Napi::Number>().DoubleValue();
  peers(info.Env()).get(info[0]).termination.emplace(limit, text(2), text(3), output(4), output(6), copy(8));
}

Napi::Value pack_frame(const Napi::CallbackInfo& info) {
  const std::span<const std::byte> body = to_bytes(info[2]);
  std::vector<std::byte> head;
  pack_head(peers(info.Env()).get(info[0]).link, info[1], body.size(), head);
  auto frame = Napi::Buffer<std::byte>::New(info.Env(), head.size() + body.size());
  std::ranges::copy(body, std::ranges::copy(head, frame.Data()).out);
  return frame;
}

napi_value unpack_frame(const Napi::CallbackInfo& info) {
  Link::Received received = peers(info.Env()).get(info[0]).link.unpack(to_bytes(info[1]));
  return adopt_received(info.Env(), received);
}

std::atomic_ref<double> status_figure(const Napi::CallbackInfo& info) {
  const Tensor& status = tensors(info.Env()).get(to_integer(info[0]));
  const int64_t index = to_integer(info[1]);
  if (status.dtype() != DType::Float64 || !status.is_contiguous() || index < 0 || index >= status.size()) {
    fail(Code::InvalidArgument, "The status has no such figure.");
  }
  return std::atomic_ref(reinterpret_cast<double*>(status.data())[index]);
}

}  // namespace

void register_bridge(Napi::Env, Napi::Object exports) {
  register_descriptors(exports);
  register_ring(exports);
  register_connect(exports);
  register_copied_tensors(exports);
  define(exports, "openLink", open_link);
  define(exports, "expectChild", [](const Napi::CallbackInfo& info) { peers(info.Env()).expect_child(info[0]); });
  define(exports, "supervise", supervise);
  define(exports, "closeLink", [](const Napi::CallbackInfo& info) { peers(info.Env()).remove(info[0]); });
  define(exports, "isLingering", [](const Napi::CallbackInfo& info) {
    return Napi::Boolean::New(info.Env(), peers(info.Env()).get(info[0]).link.is_peer_lingering());
  });
  define(exports, "borrowsExportedMemory", [](const Napi::CallbackInfo& info) {
    return Napi::Boolean::New(info.Env(), peers(info.Env()).get(info[0]).link.borrows_exported_memory());
  });
  define(exports, "reapWorker", [](const Napi::CallbackInfo& info) {
    return Napi::Boolean::New(info.Env(), peers(info.Env()).get(info[0]).reap());
  });
  define(exports, "prepareForTermination", prepare_for_termination);
  define(exports, "packFrame", pack_frame);
  define(exports, "unpackFrame", unpack_frame);
  define(exports, "statusRead",
         [](const Napi::CallbackInfo& info) { return Napi::Number::New(info.Env(), status_figure(info).load()); });
  define(exports, "statusWrite",
         [](const Napi::CallbackInfo& info) { status_figure(info).store(static_cast<double>(to_integer(info[2]))); });
}

}  // namespace tensorspan
