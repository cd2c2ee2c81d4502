#include "core/codec/deflate.h"

#define ZLIB_CONST
#include <libdeflate.h>
#include <zlib.h>

#include <algorithm>
#include <limits>
#include <memory>

#include "core/memory/private.h"

namespace tensorspan::flate {
namespace {

/// How much goes to or from zlib between two looks for a cancel. Its counts have 32 bits.
constexpr size_t kStep = size_t{4} << 20;
constexpr size_t kScratchSize = size_t{256} << 10;
/// To zlib, a negative size of window means no header.
constexpr int kRawWindow = -MAX_WBITS;
constexpr int kMemoryLevel = 8;

[[noreturn]] void refuse_memory() { fail(Code::OutOfMemory, "there is no memory left for its deflate stream."); }

class Inflater {
 public:
  Inflater(const stream::Source& in, Task& task) : in_(in), task_(task) {
    if (inflateInit2(&stream_, kRawWindow) != Z_OK) refuse_memory();
  }
  Inflater(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  /// Takes a few megabytes at most. False if the stream ends before they are full.
  bool fill(std::span<std::byte> out) {
    stream_.next_out = reinterpret_cast<Bytef*>(out.data());
    stream_.avail_out = static_cast<uInt>(out.size());
    while (stream_.avail_out > 0 && !has_ended_) {
      task_.advance();
      if (stream_.avail_in == 0) {
        const std::span<const std::byte> next = in_();
        stream_.next_in = reinterpret_cast<const Bytef*>(next.data());
        stream_.avail_in = static_cast<uInt>(next.size());
      }
      const int result = inflate(&stream_, Z_NO_FLUSH);
      has_ended_ = result == Z_STREAM_END;
      if (result == Z_MEM_ERROR) refuse_memory();
      if (result == Z_BUF_ERROR) fail(Code::Format, "its deflate data ends early.");
      if (result < 0) fail(Code::Format, "its deflate data is damaged (", stream_.msg ? stream_.msg : "no cause", ").");
    }
    return stream_.avail_out == 0;
  }

  uint64_t decoded() const { return stream_.total_out; }

 private:
  z_stream stream_{};
  const stream::Source& in_;
  Task& task_;
  bool has_ended_ = false;
};

/// False for a damaged stream, of which libdeflate does not tell the cause.
bool decompress_at_once(std::span<const std::byte> in, uint64_t skipped, std::span<std::byte> out) {
  thread_local const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> decoder(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!decoder) return false;
  const size_t size = skipped + out.size();
  const StoragePtr whole = skipped > 0 ? allocate_private(size) : nullptr;
  std::byte* target = whole ? whole->data() : out.data();
  if (libdeflate_deflate_decompress(decoder.get(), in.data(), in.size(), target, size, nullptr) != LIBDEFLATE_SUCCESS) {
    return false;
  }
  if (whole) std::copy_n(target + skipped, out.size(), out.data());
  return true;
}

}  // namespace

uint64_t decoded_bound(uint64_t stored_size) {
  // The densest code repeats 258 bytes, and takes two bits.
  constexpr uint64_t kRatio = 258 * 4;
  return std::min(stored_size, std::numeric_limits<uint64_t>::max() / kRatio) * kRatio;
}

void decompress_whole(std::span<const std::byte> in, uint64_t skipped, std::span<std::byte> out, Task& task) {
  if (!out.empty() && decompress_at_once(in, skipped, out)) return task.advance(out.size());
  decompress(stream::source_of(in), skipped, out, true, task);
}

void decompress(const stream::Source& in, uint64_t skipped, std::span<std::byte> out, bool is_last, Task& task) {
  decompress_stream(in, skipped, out.size(), is_last, task, [&](const stream::Fill& fill) {
    for (size_t at = 0; at < out.size(); at += kStep) {
      const auto run = out.subspan(at, std::min(kStep, out.size() - at));
      fill(run);
      task.advance(run.size());
    }
  });
}

void decompress_stream(const stream::Source& in, uint64_t skipped, uint64_t size, bool is_last, Task& task,
                       const stream::Consumer& consume) {
  Inflater inflater(in, task);
  const auto fill = [&](std::span<std::byte> run) {
    if (inflater.fill(run)) return;
    fail(Code::Format, "its deflate data decodes to ", inflater.decoded(), " bytes, but ", skipped + size,
         " are needed.");
  };
  const auto scratch = std::make_unique_for_overwrite<std::byte[]>(std::clamp<uint64_t>(skipped, 1, kScratchSize));
  for (uint64_t at = 0; at < skipped; at += kScratchSize) {
    fill({scratch.get(), std::min<size_t>(kScratchSize, skipped - at)});
  }
  consume(fill);
  if (is_last && inflater.fill({scratch.get(), 1})) {
    fail(Code::Format, "its deflate data decodes to more than ", skipped + size, " bytes.");
  }
}

void compress_stream(int level, const std::function<void(const Sink&)>& produce, const Sink& sink) {
  z_stream stream{};
  if (deflateInit2(&stream, level, Z_DEFLATED, kRawWindow, kMemoryLevel, Z_DEFAULT_STRATEGY) != Z_OK) refuse_memory();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> guard(&stream, deflateEnd);
  const auto buffer = std::make_unique_for_overwrite<std::byte[]>(kScratchSize);
  const auto drain = [&](int flush) {
    do {
      stream.next_out = reinterpret_cast<Bytef*>(buffer.get());
      stream.avail_out = kScratchSize;
      deflate(&stream, flush);
      sink({buffer.get(), kScratchSize - stream.avail_out});
    } while (stream.avail_out == 0);
  };
  produce([&](std::span<const std::byte> bytes) {
    for (size_t at = 0; at < bytes.size(); at += kStep) {
      stream.next_in = reinterpret_cast<const Bytef*>(bytes.data() + at);
      stream.avail_in = static_cast<uInt>(std::min(kStep, bytes.size() - at));
      drain(Z_NO_FLUSH);
    }
  });
  drain(Z_FINISH);
}

uint32_t crc32_of_both(uint32_t head, uint32_t tail, uint64_t tail_size) {
  return static_cast<uint32_t>(crc32_combine(head, tail, static_cast<z_off_t>(tail_size)));
}

uint32_t crc32_of_tail(uint32_t whole, uint32_t head, uint64_t tail_size) {
  // Combining is an exclusive or with the shifted head, and so undoes itself.
  return crc32_of_both(head, whole, tail_size);
}

}  // namespace tensorspan::flate
