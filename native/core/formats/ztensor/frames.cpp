#include "core/formats/ztensor/frames.h"

#include <algorithm>
#include <limits>

#include "core/cpu/parallel.h"

namespace tensorspan::ztensor {
namespace {

constexpr uint32_t kSkippableMagic = 0x184D2A5E;
constexpr uint32_t kSeekableMagic = 0x8F92EAB1;
constexpr size_t kTableHead = 8;
constexpr size_t kTableFoot = 9;
constexpr uint8_t kHasChecksums = 0x80;
/// Keeps the table at 128 MiB, which in frames of 1 MiB is a tensor of 16 TiB.
constexpr uint64_t kMaxFrames = uint64_t{1} << 24;

/// Three batches are in memory at most: one gathered, one being compressed into, and one being written.
constexpr uint64_t kBatchBytes = uint64_t{16} << 20;
constexpr uint64_t kMaxBatchFrames = 256;

using Frame = std::vector<std::byte>;

void write_table(std::string_view rows, const zstd::Sink& stored) {
  std::string table;
  append_integer(table, kSkippableMagic);
  append_integer(table, static_cast<uint32_t>(rows.size() + kTableFoot));
  table += rows;
  append_integer(table, static_cast<uint32_t>(rows.size() / 8));
  append_integer(table, uint8_t{0});
  append_integer(table, kSeekableMagic);
  stored(std::as_bytes(std::span(table)));
}

}  // namespace

std::vector<Piece> whole_stream(const StoredPart& part) {
  const uint64_t size = static_cast<uint64_t>(element_count(part.shape, part.dtype)) * info(part.dtype).item_size;
  return {{part.offset, part.stored_size, size, true, 0, {}}};
}

std::vector<Piece> read_seek_table(const StoredPart& part) {
  const char* const no_table = "its zstd data does not end with a seek table.";
  if (part.stored_size < kTableHead + kTableFoot) fail(Code::Format, no_table);
  const uint64_t end = part.offset + part.stored_size;
  // One read takes the whole table of all but large parts.
  const uint64_t guess = std::min<uint64_t>(part.stored_size, 1024);
  std::string tail = part.file->read(end - guess, guess, "its seek table");
  if (integer_at<uint32_t>(tail, guess - 4) != kSeekableMagic) fail(Code::Format, no_table);
  const auto descriptor = integer_at<uint8_t>(tail, guess - 5);
  if ((descriptor & ~kHasChecksums) != 0) fail(Code::Format, "its seek table has reserved bits set.");
  const uint64_t count = integer_at<uint32_t>(tail, guess - kTableFoot);
  const uint64_t row_size = descriptor == kHasChecksums ? 12 : 8;
  const uint64_t table_size = kTableHead + count * row_size + kTableFoot;
  if (table_size > part.stored_size || count > kMaxFrames) {
    fail(Code::Format, "its seek table claims ", count, " frames in ", part.stored_size, " bytes.");
  }
  if (table_size > guess) tail = part.file->read(end - table_size, table_size, "its seek table");
  const std::string_view table = std::string_view(tail).substr(tail.size() - table_size);
  if (integer_at<uint32_t>(table, 0) != kSkippableMagic || integer_at<uint32_t>(table, 4) != table_size - kTableHead) {
    fail(Code::Format, "its seek table does not start where its size says.");
  }

  std::vector<Piece> pieces;
  uint64_t offset = part.offset;
  for (uint64_t frame = 0; frame < count; ++frame) {
    const uint64_t stored_size = integer_at<uint32_t>(table, kTableHead + frame * row_size);
    const uint64_t size = integer_at<uint32_t>(table, kTableHead + frame * row_size + 4);
    if (size > kMaxFrameSize) fail(Code::Format, "its frame ", frame, " decodes to ", size, " bytes, over 16 MiB.");
    if (stored_size == 0) fail(Code::Format, "its frame ", frame, " has no bytes.");
    if (frame > 0 && frame + 1 < count && size != pieces[0].size) {
      fail(Code::Format, "its frame ", frame, " decodes to ", size, " bytes, but the first to ", pieces[0].size, ".");
    }
    pieces.push_back({offset, stored_size, size, true, 0, {}});
    offset += stored_size;
  }
  if (offset != end - table_size) {
    fail(Code::Format, "its frames take ", part.stored_size - table_size, " bytes, but its seek table says ",
         offset - part.offset, ".");
  }
  return pieces;
}

void write_frames(const Tensor& tensor, const Framing& framing, Hasher& decoded, const zstd::Sink& stored, Task& task) {
  const uint64_t frame_size = framing.frame_size;
  if (tensor.byte_length() / frame_size >= kMaxFrames) {
    fail(Code::Unsupported, "it would have over ", kMaxFrames, " frames; give a larger chunk size.");
  }
  std::string rows;
  std::vector<Frame> filling;
  std::vector<Frame> finished;
  const auto flush = [&] {
    for (const Frame& frame : finished) stored(frame);
  };
  const uint64_t batch = std::clamp<uint64_t>(kBatchBytes / frame_size, 1, kMaxBatchFrames) * frame_size;
  for_each_run(tensor, batch, [&](std::span<const std::byte> run) {
    filling.resize((run.size() + frame_size - 1) / frame_size);
    const auto input = [&](size_t frame) {
      return run.subspan(frame * frame_size, std::min(frame_size, run.size() - frame * frame_size));
    };
    // What must go in order is one more job, beside the frames.
    const auto work = [&](size_t job) {
      if (job == 0) {
        flush();
        return decoded.update(run);
      }
      zstd::compress(input(job - 1), framing.level, framing.is_seekable, filling[job - 1]);
      task.advance(input(job - 1).size());
    };
    parallel_for(filling.size() + 1, work, tensor.byte_length() <= frame_size ? 1 : os::core_count());
    for (size_t frame = 0; frame < filling.size(); ++frame) {
      append_integer(rows, static_cast<uint32_t>(filling[frame].size()));
      append_integer(rows, static_cast<uint32_t>(input(frame).size()));
    }
    std::swap(filling, finished);
  });
  // An ordinary stream has a frame, even of nothing.
  if (rows.empty() && !framing.is_seekable) zstd::compress({}, framing.level, false, finished.emplace_back());
  flush();
  if (framing.is_seekable) write_table(rows, stored);
}

}  // namespace tensorspan::ztensor
