#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "core/link/share.h"
#include "node/binding.h"
#include "node/bridge.h"
#include "node/descriptors.h"
#include "node/peers.h"
#include "node/tensor_table.h"

namespace tensorspan {
namespace {

/// The start of the buffer that `ringReceive` fills. The body follows, if it fits.
struct InboxHeader {
  double body_size;
  double first_tensor;
  double tensor_count;
  double has_more;
};

Descriptor duplicate(int fd) {
  Descriptor copy(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  if (!copy) fail_system("create a descriptor for a worker");
  return copy;
}

Peer& ring_peer(const Napi::CallbackInfo& info) {
  Peer& peer = peers(info.Env()).get(info[0]);
  if (!peer.ring) fail(Code::InvalidArgument, "This link has no ring.");
  return peer;
}

Napi::Array open_ring(const Napi::CallbackInfo& info) {
  Peer& peer = peers(info.Env()).get(info[0]);
  const SegmentPtr memory = Ring::create_memory();
  os::WakeSignal workers_bell = os::WakeSignal::create();
  // This side's bell is a pipe, because Node can watch one of those and no event descriptor.
  int ends[2];
  if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0) fail_system("create a pipe for a worker");
  Descriptor own_bell(ends[0]);
  Descriptor own_bell_for_worker(ends[1]);
  Descriptor descriptors[] = {std::move(own_bell), duplicate(memory->fd()), duplicate(workers_bell.waiting_end()),
                              std::move(own_bell_for_worker)};
  peer.ring.emplace(memory, Ring::Side::Host, std::move(workers_bell));

  Napi::Array numbers = Napi::Array::New(info.Env(), std::size(descriptors));
  uint32_t index = 0;
  for (Descriptor& descriptor : descriptors) numbers.Set(index++, hand_over(info.Env(), std::move(descriptor)));
  return numbers;
}

void send(const Napi::CallbackInfo& info) {
  Peer& peer = ring_peer(info);
  const std::span<const std::byte> body = to_bytes(info[2]);
  pack_head(peer.link, info[1], body.size(), peer.head);
  // The caller goes on to look for the reply, so the worker need not pay for a bell.
  peer.ring->cancel_wake();
  peer.ring->send(peer.head, body);
}

napi_value receive(const Napi::CallbackInfo& info) {
  Peer& peer = ring_peer(info);
  Ring& ring = *peer.ring;
  const std::span<std::byte> inbox = to_bytes(info[1]);
  if (inbox.size() < sizeof(InboxHeader)) fail(Code::InvalidArgument, "The inbox is too small.");
  peer.body = {};
  ring.flush();
  if (info[2].As<Napi::Boolean>().Value()) peer.spinner.spin(ring);
  const auto frame = ring.receive();
  if (!frame) return Napi::Boolean::New(info.Env(), false);

  Link::Received received = peer.link.unpack(*frame);
  copy_small_parts(received.tensors);
  InboxHeader header{static_cast<double>(received.body.size()), 0, static_cast<double>(received.tensors.size()),
                     ring.has_input() ? 1.0 : 0.0};
  // Ids count up, so the first names them all.
  for (Tensor& tensor : received.tensors) {
    const TensorId id = tensors(info.Env()).add(std::move(tensor));
    if (header.first_tensor == 0) header.first_tensor = static_cast<double>(id);
  }
  std::memcpy(inbox.data(), &header, sizeof header);
  peer.body = received.body;
  if (peer.body.size() <= inbox.size() - sizeof header) std::ranges::copy(peer.body, inbox.data() + sizeof header);
  if (received.refusal) return make_error(info.Env(), received.refusal->code(), received.refusal->what());
  return Napi::Boolean::New(info.Env(), true);
}

Napi::Value large_body(const Napi::CallbackInfo& info) {
  const std::span<const std::byte> body = std::exchange(ring_peer(info).body, {});
  return Napi::Buffer<std::byte>::Copy(info.Env(), body.data(), body.size());
}

Napi::Boolean prepare_to_sleep(const Napi::CallbackInfo& info) {
  Ring& ring = *ring_peer(info).ring;
  return Napi::Boolean::New(info.Env(), (ring.flush() || ring.request_room()) && ring.request_wake());
}

}  // namespace

void register_ring(Napi::Object exports) {
  define(exports, "openRing", open_ring);
  define(exports, "ringSend", send);
  define(exports, "ringReceive", receive);
  define(exports, "ringBody", large_body);
  define(exports, "ringSleep", prepare_to_sleep);
}

}  // namespace tensorspan
