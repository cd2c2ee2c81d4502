// A connection's frames, whether its ring or ZeroMQ carries them.
#include <algorithm>
#include <cstring>

#include "core/link/share.h"
#include "node/binding.h"
#include "node/bridge.h"
#include "node/connections.h"
#include "node/tensor_arguments.h"
#include "node/tensor_table.h"

namespace tensorspan {
namespace {

/// The start of the buffer that `ringReceive` fills. The body follows, if it fits.
struct ReceivedHeader {
  double body_size;
  double first_tensor;
  double tensor_count;
  double has_more;
};

/// Fills `head` for a frame that carries the tensors whose ids are in the array `ids`, which may be undefined.
void pack_head(Link& link, Napi::Value ids, size_t body_size, std::vector<std::byte>& head) {
  std::vector<Tensor> outgoing;
  if (!ids.IsUndefined()) {
    outgoing = to_tensors_anywhere(ids);
    share_all(outgoing);
  }
  link.pack(std::move(outgoing), body_size, head);
}

Napi::Value pack_frame(const Napi::CallbackInfo& info) {
  const std::span<const std::byte> body = to_bytes(info[2]);
  std::vector<std::byte> head;
  pack_head(to_connection(info[0]).link(), info[1], body.size(), head);
  auto frame = Napi::Buffer<std::byte>::New(info.Env(), head.size() + body.size());
  std::ranges::copy(body, std::ranges::copy(head, frame.Data()).out);
  return frame;
}

napi_value unpack_frame(const Napi::CallbackInfo& info) {
  Link::Received received = to_connection(info[0]).link().unpack(to_bytes(info[1]));
  if (received.refusal) return make_error(info.Env(), received.refusal->code(), received.refusal->what());
  if (received.tensors.empty()) return info.Env().Undefined();
  copy_small_parts(received.tensors);
  return add_tensors(info.Env(), std::move(received.tensors));
}

void send_on_ring(const Napi::CallbackInfo& info) {
  ConnectedWorker& worker = to_worker(info[0]);
  Ring& ring = worker.connection->ring();
  const std::span<const std::byte> body = to_bytes(info[2]);
  pack_head(worker.connection->link(), info[1], body.size(), worker.head);
  // The caller goes on to look for the reply, so the worker need not pay for a wake signal.
  ring.cancel_wake();
  worker.early_waker.note_frame(ring);
  ring.send(worker.head, body);
}

void expect_frame(const Napi::CallbackInfo& info) {
  ConnectedWorker& worker = to_worker(info[0]);
  worker.early_waker.expect_frame(worker.connection->ring());
}

napi_value receive_from_ring(const Napi::CallbackInfo& info) {
  ConnectedWorker& worker = to_worker(info[0]);
  Ring& ring = worker.connection->ring();
  const std::span<std::byte> receive_buffer = to_bytes(info[1]);
  if (receive_buffer.size() < sizeof(ReceivedHeader)) fail(Code::InvalidArgument, "The receive buffer is too small.");
  worker.body = {};
  ring.flush();
  if (info[2].As<Napi::Boolean>().Value()) worker.connection->spin();
  const auto frame = ring.receive();
  if (!frame) return Napi::Boolean::New(info.Env(), false);

  Link::Received received = worker.connection->link().unpack(*frame);
  copy_small_parts(received.tensors);
  ReceivedHeader header{static_cast<double>(received.body.size()), 0, static_cast<double>(received.tensors.size()),
                        ring.has_input() ? 1.0 : 0.0};
  // Ids count up, so the first names them all.
  for (Tensor& tensor : received.tensors) {
    const TensorId id = tensors(info.Env()).add(std::move(tensor));
    if (header.first_tensor == 0) header.first_tensor = static_cast<double>(id);
  }
  std::memcpy(receive_buffer.data(), &header, sizeof header);
  worker.body = received.body;
  if (worker.body.size() <= receive_buffer.size() - sizeof header)
    std::ranges::copy(worker.body, receive_buffer.data() + sizeof header);
  if (received.refusal) return make_error(info.Env(), received.refusal->code(), received.refusal->what());
  return Napi::Boolean::New(info.Env(), true);
}

Napi::Value large_body(const Napi::CallbackInfo& info) {
  const std::span<const std::byte> body = std::exchange(to_worker(info[0]).body, {});
  return Napi::Buffer<std::byte>::Copy(info.Env(), body.data(), body.size());
}

Napi::Boolean prepare_to_sleep(const Napi::CallbackInfo& info) {
  Ring& ring = to_connection(info[0]).ring();
  return Napi::Boolean::New(info.Env(), (ring.flush() || ring.request_room()) && ring.request_wake());
}

}  // namespace

void register_frames(Napi::Object exports) {
  define(exports, "packFrame", pack_frame);
  define(exports, "unpackFrame", unpack_frame);
  define(exports, "ringExpectFrame", expect_frame);
  define(exports, "ringSend", send_on_ring);
  define(exports, "ringReceive", receive_from_ring);
  define(exports, "ringBody", large_body);
  define(exports, "ringSleep", prepare_to_sleep);
}

}  // namespace tensorspan
