#include "core/codec/zstd.h"

// For ZSTD_d_stableOutBuffer.
#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <limits>
#include <memory>

namespace tensorspan::zstd {
namespace {

/// About how much is decoded between two reports of progress.
constexpr size_t kStep = size_t{4} << 20;

struct Free {
  void operator()(ZSTD_CCtx* context) const { ZSTD_freeCCtx(context); }
  void operator()(ZSTD_DCtx* context) const { ZSTD_freeDCtx(context); }
};

template <typename Context>
std::unique_ptr<Context, Free> own(Context* context) {
  if (!context) fail(Code::OutOfMemory, "Cannot allocate a zstd context.");
  return std::unique_ptr<Context, Free>(context);
}

size_t check_encoded(size_t result) {
  if (!ZSTD_isError(result)) return result;
  fail(ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation ? Code::OutOfMemory : Code::InvalidArgument,
       "Cannot compress with zstd: ", ZSTD_getErrorName(result), ".");
}

[[noreturn]] void refuse_early_end() { fail(Code::Format, "its zstd data ends early."); }

size_t check_decoded(size_t result, uint64_t limit) {
  if (!ZSTD_isError(result)) return result;
  switch (ZSTD_getErrorCode(result)) {
    case ZSTD_error_memory_allocation:
      fail(Code::OutOfMemory, "there is no memory left to decode its zstd data.");
    case ZSTD_error_dstSize_tooSmall:
      fail(Code::Format, "its zstd data decodes to more than ", limit, " bytes.");
    case ZSTD_error_srcSize_wrong:
      refuse_early_end();
    default:
      fail(Code::Format, "its zstd data is damaged (", ZSTD_getErrorName(result), ").");
  }
}

ZSTD_CCtx* encoder(int level) {
  thread_local const auto context = own(ZSTD_createCCtx());
  ZSTD_CCtx_reset(context.get(), ZSTD_reset_session_and_parameters);
  check_encoded(ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, level));
  return context.get();
}

ZSTD_DCtx* decoder() {
  thread_local const auto context = own(ZSTD_createDCtx());
  ZSTD_DCtx_reset(context.get(), ZSTD_reset_session_and_parameters);
  return context.get();
}

void check_filled(size_t size, std::span<std::byte> out) {
  if (size != out.size()) fail(Code::Format, "its zstd data decodes to ", size, " bytes, not ", out.size(), ".");
}

}  // namespace

uint64_t decoded_bound(uint64_t stored_size) {
  // The densest block repeats one byte, and takes four.
  constexpr uint64_t kRatio = ZSTD_BLOCKSIZE_MAX / 4;
  return std::min(stored_size, std::numeric_limits<uint64_t>::max() / kRatio) * kRatio;
}

void decompress(std::span<const std::byte> in, std::span<std::byte> out, Task& task) {
  if (out.size() > 2 * kStep) return decompress(stream::source_of(in), in.size(), out, task);
  const size_t size =
      check_decoded(ZSTD_decompressDCtx(decoder(), out.data(), out.size(), in.data(), in.size()), out.size());
  task.advance(size);
  check_filled(size, out);
}

void decompress(const stream::Source& in, uint64_t stored_size, std::span<std::byte> out, Task& task) {
  ZSTD_DCtx* context = decoder();
  // The output serves as the window, so nothing is copied, and a wide window costs nothing.
  if (!ZSTD_isError(ZSTD_DCtx_setParameter(context, ZSTD_d_stableOutBuffer, 1))) {
    ZSTD_DCtx_setParameter(context, ZSTD_d_windowLogMax, ZSTD_WINDOWLOG_MAX);
  }
  const size_t stride = stored_size / std::max<size_t>(out.size() / kStep, 1) + 64;
  ZSTD_outBuffer target{out.data(), out.size(), 0};
  size_t wanted = 0;
  for (auto run = in(); !run.empty(); run = in()) {
    for (ZSTD_inBuffer source{run.data(), 0, 0}; source.pos < run.size();) {
      source.size = std::min(run.size(), source.pos + stride);
      const size_t before = target.pos;
      wanted = check_decoded(ZSTD_decompressStream(context, &target, &source), out.size());
      task.advance(target.pos - before);
    }
  }
  if (wanted != 0) refuse_early_end();
  check_filled(target.pos, out);
}

struct Decoder::State {
  stream::Source in;
  uint64_t limit;
  /// Not the thread's own, which would keep the window.
  std::unique_ptr<ZSTD_DCtx, Free> context = own(ZSTD_createDCtx());
  ZSTD_inBuffer source{nullptr, 0, 0};
  size_t wanted = 0;
};

Decoder::Decoder(stream::Source in, uint64_t limit) : state_(new State{std::move(in), limit}) {
  ZSTD_DCtx_setParameter(state_->context.get(), ZSTD_d_windowLogMax, ZSTD_WINDOWLOG_MAX);
}

Decoder::~Decoder() = default;

size_t Decoder::read(std::span<std::byte> out) {
  auto& [in, limit, context, source, wanted] = *state_;
  ZSTD_outBuffer target{out.data(), out.size(), 0};
  while (target.pos < target.size) {
    if (source.pos == source.size) {
      const std::span<const std::byte> next = in();
      source = {next.data(), next.size(), 0};
    }
    if (source.size == 0 && wanted == 0) break;
    const size_t before = target.pos;
    wanted = check_decoded(ZSTD_decompressStream(context.get(), &target, &source), limit);
    if (source.size == 0 && wanted != 0 && target.pos == before) refuse_early_end();
  }
  return target.pos;
}

void decompress_stream(const stream::Source& in, uint64_t size, const stream::Consumer& consume) {
  Decoder stream(std::cref(in), size);
  uint64_t decoded = 0;
  const auto try_fill = [&](std::span<std::byte> out) {
    const size_t count = stream.read(out);
    decoded += count;
    return count == out.size();
  };
  consume([&](std::span<std::byte> out) {
    if (!try_fill(out)) fail(Code::Format, "its zstd data decodes to ", decoded, " bytes, not ", size, ".");
  });
  std::byte extra{};
  if (try_fill({&extra, 1})) fail(Code::Format, "its zstd data decodes to more than ", size, " bytes.");
}

uint64_t decoded_size(const stream::Source& in, uint64_t limit) {
  ZSTD_DCtx* context = decoder();
  thread_local std::vector<std::byte> scratch(ZSTD_DStreamOutSize());
  uint64_t size = 0;
  size_t wanted = 0;
  // zstd holds back a frame's last byte of input until it has given all the output.
  for (auto run = in(); !run.empty(); run = in()) {
    for (ZSTD_inBuffer source{run.data(), run.size(), 0}; source.pos < run.size();) {
      ZSTD_outBuffer target{scratch.data(), scratch.size(), 0};
      wanted = check_decoded(ZSTD_decompressStream(context, &target, &source), limit);
      size += target.pos;
      if (size > limit) fail(Code::Format, "its zstd data decodes to more than ", limit, " bytes.");
    }
  }
  if (wanted != 0) refuse_early_end();
  return size;
}

void compress(std::span<const std::byte> in, int level, bool with_checksum, std::vector<std::byte>& out) {
  ZSTD_CCtx* context = encoder(level);
  ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, with_checksum);
  out.resize(ZSTD_compressBound(in.size()));
  out.resize(check_encoded(ZSTD_compress2(context, out.data(), out.size(), in.data(), in.size())));
}

void compress_stream(uint64_t size, int level, const std::function<void(const Sink&)>& produce, const Sink& sink) {
  ZSTD_CCtx* context = encoder(level);
  check_encoded(ZSTD_CCtx_setPledgedSrcSize(context, size));

  const size_t room = ZSTD_compressBound(std::min<uint64_t>(size, kStep / 4));
  const auto buffer = std::make_unique_for_overwrite<std::byte[]>(room);
  const auto step = [&](ZSTD_inBuffer& source, ZSTD_EndDirective directive) {
    ZSTD_outBuffer target{buffer.get(), room, 0};
    const size_t left = check_encoded(ZSTD_compressStream2(context, &target, &source, directive));
    if (target.pos > 0) sink({buffer.get(), target.pos});
    return left;
  };
  produce([&](std::span<const std::byte> bytes) {
    ZSTD_inBuffer source{bytes.data(), bytes.size(), 0};
    while (source.pos < source.size) step(source, ZSTD_e_continue);
  });
  ZSTD_inBuffer nothing{nullptr, 0, 0};
  while (step(nothing, ZSTD_e_end) != 0) continue;
}

}  // namespace tensorspan::zstd
