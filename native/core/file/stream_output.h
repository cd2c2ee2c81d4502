#pragma once

#include <functional>
#include <vector>

#include "core/file/output.h"

// A stream cannot go back, but several formats complete a header after its data. So a file for a stream is written
// twice. The rehearsal drops the bytes and notes the corrections, and the replay sends the bytes already corrected.
namespace tensorspan {

/// A correction puts `bytes` in the place of the `replaced` bytes that were written at `offset`.
struct Correction {
  uint64_t offset;
  uint64_t replaced;
  std::string bytes;
  bool operator==(const Correction&) const = default;
};

/// What a rehearsal and a replay share. Neither keeps more of the file than its tail.
class StreamOutput : public Output {
 public:
  bool is_file() const final { return false; }
  const std::string& path() const final { return name_; }
  uint64_t size() const final { return size_; }
  using Output::write;
  void write(std::span<const std::byte> bytes) final;
  void pad_to(uint64_t size) final;
  void overwrite(uint64_t offset, std::span<const std::byte> bytes) final;
  void read(uint64_t offset, std::span<std::byte> out) final;
  void set_header(uint64_t reserved, std::string_view header) final;

 protected:
  explicit StreamOutput(std::string name) : name_(std::move(name)) {}

 private:
  virtual void on_write(std::span<const std::byte> bytes) = 0;
  virtual void on_correction(Correction correction) = 0;
  void correct(Correction correction);

  std::string name_;
  uint64_t size_ = 0;
  /// The next correction may not start before this offset.
  uint64_t corrected_ = 0;
  std::string tail_;
};

class RehearsalOutput final : public StreamOutput {
 public:
  explicit RehearsalOutput(std::string name) : StreamOutput(std::move(name)) {}
  const std::vector<Correction>& corrections() const { return corrections_; }

 private:
  void on_write(std::span<const std::byte>) override {}
  void on_correction(Correction correction) override { corrections_.push_back(std::move(correction)); }

  std::vector<Correction> corrections_;
};

/// Throws a message fragment as soon as the writer departs from the rehearsal. `sink` never gets more bytes than the
/// rehearsal had.
class ReplayOutput final : public StreamOutput {
 public:
  using Sink = std::function<void(std::span<const std::byte>)>;

  /// `rehearsal` is complete, and outlives this.
  ReplayOutput(const RehearsalOutput& rehearsal, Sink sink)
      : StreamOutput(rehearsal.path()), rehearsal_(rehearsal), sink_(std::move(sink)) {}

  /// Checks that the whole file has been sent.
  void finish() const;

 private:
  void on_write(std::span<const std::byte> bytes) override;
  void on_correction(Correction correction) override;
  void send(std::span<const std::byte> bytes);

  const RehearsalOutput& rehearsal_;
  Sink sink_;
  /// How many bytes the writer has written, and how many the sink has got.
  uint64_t written_ = 0;
  uint64_t sent_ = 0;
  /// How many of the bytes to come have been replaced by a correction that was sent.
  uint64_t to_skip_ = 0;
  /// How many corrections have been sent, and how many the writer has made again.
  size_t applied_ = 0;
  size_t confirmed_ = 0;
};

}  // namespace tensorspan
