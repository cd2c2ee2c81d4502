#include <cstring>
#include <optional>

#include "fuzz.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace tensorspan::fuzz {
namespace {

/// Where a header's length is stored, and where the header starts, or with `is_trailer` ends.
struct Frame {
  size_t length_at;
  size_t length_size;
  size_t edge;
  bool is_trailer = false;
};

std::optional<Frame> find_frame(std::string_view file) {
  const size_t size = file.size();
  if (size < 48) return {};
  if (file.starts_with("\x93NUMPY")) return file[6] == 1 ? Frame{8, 2, 10} : Frame{8, 4, 12};
  if (file.starts_with("\x89ZT2")) return Frame{size - 32, 8, size - 40, true};
  if (file.starts_with("ZTEN")) {
    const size_t end = size - (file.ends_with("ZTEN1000") ? 16 : 8);
    return Frame{end, 8, end, true};
  }
  if (file[8] == '{') return Frame{0, 8, 8};
  return {};
}

}  // namespace

size_t mutate_header(uint8_t* data, size_t size, size_t most) {
  std::string file(reinterpret_cast<const char*>(data), size);
  const std::optional<Frame> frame = find_frame(file);
  if (!frame || size > most) return 0;
  uint64_t length = 0;
  std::memcpy(&length, data + frame->length_at, frame->length_size);
  if (length == 0 || length > (frame->is_trailer ? frame->edge : size - frame->edge)) return 0;

  const size_t start = frame->is_trailer ? frame->edge - length : frame->edge;
  std::string header = file.substr(start, length);
  header.resize(length + most - size);
  const uint64_t new_length = LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(header.data()), length, header.size());
  std::memcpy(file.data() + frame->length_at, &new_length, frame->length_size);
  file.replace(start, length, header, 0, new_length);
  std::memcpy(data, file.data(), file.size());
  return file.size();
}

}  // namespace tensorspan::fuzz
