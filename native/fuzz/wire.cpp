#include "core/value/wire.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "core/link/copied_tensors.h"
#include "core/link/link.h"
#include "core/os/local_socket.h"
#include "fuzz.h"

/// A notice may name any process as a block's recipient, and the core then asks whether that lives. Here none does.
extern "C" int __wrap_kill(pid_t, int) {
  errno = ESRCH;
  return -1;
}

namespace tensorspan::fuzz {
namespace {

enum class Step : uint8_t { Value, CopiedTensors, Frame, Notices, Announcement, Lend, Return, Drop, LosePeer, kCount };

constexpr size_t kSegmentSize = 1 << 16;
constexpr size_t kMostSteps = 32;
/// Stands for the id of this process's segment, which is random.
constexpr std::string_view kOwnSegment = "OUR-SEGM";

const Tensor& own_tensor() {
  static const Tensor tensor = Tensor::empty(DType::UInt8, {256}, Fill::Zero);
  return tensor;
}

std::string with_own_segment(std::string_view payload) {
  const uint64_t id = own_tensor().storage()->as_block()->segment()->id();
  std::string bytes(payload);
  for (size_t at = 0; (at = bytes.find(kOwnSegment, at)) != bytes.npos; at += sizeof id) {
    std::memcpy(&bytes[at], &id, sizeof id);
  }
  return bytes;
}

/// A link, and the other end of its socket.
class Peer {
 public:
  Peer() { open_link(); }

  void take(Step step, const std::string& payload) {
    if (step == Step::Frame) return receive(payload);
    if (step == Step::Drop) return held_.clear();
    if (step == Step::LosePeer) return open_link();
    if (step == Step::Lend || step == Step::Return) {
      std::vector<std::byte> head;
      return link_->pack(step == Step::Lend ? std::vector{own_tensor()} : shared(), 0, head);
    }
    if (step == Step::Notices) {
      os::send_some(socket_->fd(), bytes_of(payload));
    } else {
      wire::Notice notice{};
      std::memcpy(&notice, payload.data(), std::min(payload.size(), sizeof notice));
      const Descriptor file(memfd_create("segment", MFD_CLOEXEC));
      require(ftruncate(file.get(), kSegmentSize) == 0, "a segment can be made");
      socket_->send({&notice, 1}, file.get());
    }
    await_notices();
  }

 private:
  /// Ends the link that there was, as when its peer has died.
  void open_link() {
    auto [ours, theirs] = os::open_socket_pair();
    link_.emplace(std::move(ours));
    socket_.emplace(std::move(theirs));
  }

  void receive(const std::string& frame) {
    const Link::Received received = link_->unpack(bytes_of(frame));
    if (received.refusal) check_refusal(*received.refusal, {Code::Protocol, Code::NoDevice});
    for (const Tensor& tensor : received.tensors) {
      if (tensor.device() == kHost) touch(held_.emplace_back(tensor));
    }
  }

  /// A record in an unknown segment makes the link empty its socket before it gives up.
  void await_notices() {
    const struct {
      wire::FrameHeader header{sizeof header + sizeof record, 1};
      wire::TensorRecord record{0x5f4e574f4e4b4e55, 0, 0, 0, 0, 0, wire::Source::File, 0, 0};
    } frame;
    link_->unpack(std::as_bytes(std::span(&frame, 1)));
  }

  std::vector<Tensor> shared() const {
    std::vector<Tensor> tensors = held_;
    std::erase_if(tensors, [](const Tensor& tensor) { return !tensor.is_shared(); });
    return tensors;
  }

  std::optional<NoticeSocket> socket_;
  std::vector<Tensor> held_;
  std::optional<Link> link_;
};

void take_value(std::string_view payload) try {
  // A copy, so that a read past its end is caught.
  const std::vector<char> bytes(payload.begin(), payload.end());
  check_crossing(from_wire(std::as_bytes(std::span(bytes))));
} catch (const Error& error) {
  check_refusal(error, {Code::InvalidArgument, Code::Protocol, Code::TooLarge});
}

void take_copied_tensors(std::string_view records) {
  const Tensor blocks[] = {own_tensor(), Tensor::empty(DType::UInt8, {3})};
  for (const Tensor& tensor : unpack_copied_tensors(blocks, bytes_of(records))) {
    if (tensor.size() == 0) continue;
    const Tensor& block = blocks[tensor.storage() == blocks[0].storage() ? 0 : 1];
    const Extent extent = tensor.extent();
    require(tensor.offset() + extent.low >= 0 && tensor.offset() + extent.high <= block.size(),
            "a view stays in its block");
  }
}

}  // namespace

void messages(std::string_view input) {
  own_tensor();
  std::optional<Peer> peer;
  for (size_t count = 0; count < kMostSteps && input.size() >= 3; ++count) {
    const auto step = static_cast<Step>(static_cast<uint8_t>(input[0]) % static_cast<uint8_t>(Step::kCount));
    uint16_t length = 0;
    std::memcpy(&length, &input[1], sizeof length);
    const std::string_view payload = input.substr(3, length);
    input.remove_prefix(3 + payload.size());
    try {
      if (step == Step::Value) {
        take_value(payload);
      } else if (step == Step::CopiedTensors) {
        take_copied_tensors(payload);
      } else {
        (peer ? *peer : peer.emplace()).take(step, with_own_segment(payload));
      }
    } catch (const Error& error) {
      check_refusal(error, {Code::Protocol});
    }
  }
}

}  // namespace tensorspan::fuzz
