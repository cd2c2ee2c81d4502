#pragma once

#include <gtest/gtest.h>

#include <chrono>

#include "core/link/link.h"
#include "core/os/local_socket.h"

namespace tensorspan {

using Frame = std::vector<std::byte>;
inline constexpr size_t kBlock = size_t{64} << 10;

inline bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  while (!condition() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return condition();
}

inline Frame pack(Link& link, std::vector<Tensor> tensors) {
  Frame frame;
  link.pack(std::move(tensors), 0, frame);
  return frame;
}

template <typename T>
void append(Frame& frame, const T& value) {
  const auto bytes = std::as_bytes(std::span(&value, 1));
  frame.insert(frame.end(), bytes.begin(), bytes.end());
}

/// A record of `length` bytes.
struct Record {
  wire::TensorRecord head;
  int64_t length;
  int64_t stride = 1;
};

inline Record record(uint64_t segment, uint64_t offset, uint8_t returned = 0) {
  return {{segment, offset, kBlock, 0, static_cast<uint8_t>(DType::UInt8), 1, wire::Source{returned}, 0, 0}, kBlock};
}

inline Frame frame_of(const std::vector<Record>& records, const std::vector<wire::Notice>& notices = {}) {
  const size_t size =
      sizeof(wire::FrameHeader) + records.size() * sizeof(Record) + notices.size() * sizeof(wire::Notice);
  Frame frame;
  append(frame, wire::FrameHeader{static_cast<uint32_t>(size), static_cast<uint32_t>(records.size())});
  for (const Record& item : records) append(frame, item);
  for (const wire::Notice& notice : notices) append(frame, notice);
  return frame;
}

}  // namespace tensorspan
