#include "core/checkpoint/in_a_row.h"

#include <algorithm>

namespace tensorspan {
namespace {

constexpr uint64_t kMostPadding = 4096;
constexpr size_t kMagicLength = 4;
constexpr size_t kHeaderLengthSize = 8;
/// Zip archives, NumPy's arrays and pickles are what programs write to an open file.
constexpr std::string_view kWrittenToHandles[] = {"PK\x03\x04", "PK\x05\x06", "\x93NUMPY", "\x80\x02",
                                                  "\x80\x03",   "\x80\x04",   "\x80\x05"};

/// Whether a length and a JSON object start `bytes`.
bool starts_with_json_header(std::string_view bytes) {
  return bytes.size() > kHeaderLengthSize && bytes[kHeaderLengthSize - 1] == '\0' &&
         bytes.substr(kHeaderLengthSize).starts_with("{\"");
}

}  // namespace

void refuse_in_a_row(const File& file, std::string_view kind) {
  file.refuse("it holds several ", kind, " in a row, as saving more than once to one open file leaves. ",
              "Save each to a file of its own, or all of them in one dict.");
}

void refuse_if_followed(const File& file, uint64_t end, std::string_view kind) {
  if (end >= file.size() || file.size() - end < kMagicLength) return;
  const std::string bytes =
      file.read(end, std::min(file.size() - end, kMostPadding + 2 * kHeaderLengthSize), "its end");
  const size_t start = bytes.find_first_not_of('\0');
  if (start == bytes.npos) return;
  const std::string_view next = std::string_view(bytes).substr(start);
  const auto starts_next = [&](std::string_view magic) { return next.starts_with(magic); };
  if (starts_next(file.read(0, kMagicLength, "its start"))) refuse_in_a_row(file, kind);
  if (std::ranges::any_of(kWrittenToHandles, starts_next) || starts_with_json_header(bytes)) {
    refuse_in_a_row(file, starts_with_json_header(bytes) ? "checkpoints" : "archives or pickles");
  }
}

}  // namespace tensorspan
