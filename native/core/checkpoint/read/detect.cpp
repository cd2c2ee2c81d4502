#include "core/checkpoint/read/detect.h"

#include <algorithm>
#include <cctype>

#include "core/file/describe_start.h"
#include "core/value/text.h"

namespace tensorspan {
namespace {

constexpr size_t kQuotedSize = 60;
/// A file counts as text when it starts with this many bytes of text, or is shorter and all text.
constexpr size_t kLeastText = 8;

/// The start of a text file after any white space, or nothing for binary data.
std::optional<std::string> text_in(std::string start) {
  if (!decode_text(start) && start.size() < kLeastText) return {};
  const auto is_control = [](unsigned char byte) { return byte < 0x20 && std::isspace(byte) == 0; };
  if (start.empty() || std::ranges::any_of(std::string_view(start).substr(0, kLeastText), is_control)) return {};
  return start.erase(0, start.find_first_not_of(" \t\r\n"));
}

/// Whether the first bytes are enough to tell a shard index, as they are for those of every common tool.
bool starts_as_index(const std::optional<std::string>& text) {
  return text && text->starts_with('{') &&
         (text->find("\"metadata\"") != std::string::npos || text->find("\"weight_map\"") != std::string::npos);
}

/// Says what a file that is neither a checkpoint, nor of a known kind, nor JSON seems to be.
[[noreturn]] void refuse_unknown(const FormatTable& formats, const File& file, const std::string& start,
                                 const std::optional<std::string>& text) {
  if (text && text->starts_with("version https://git-lfs")) {
    file.refuse("it is a Git LFS pointer, not the file itself. Run `git lfs pull` to fetch that.");
  }
  if (text && text->starts_with('<') && text->find('>') != std::string::npos) {
    file.refuse("it is an HTML or XML page, not a checkpoint. A download may have saved an error or a login page.");
  }
  if (text && text->starts_with("--") && text->find("form-data") != std::string::npos) {
    file.refuse("it is a multipart form, not a checkpoint. Take the file out of it first, as with formData().");
  }
  if (text && text->empty()) file.refuse("it starts with nothing but white space.");
  if (const std::string line = text.value_or("").substr(0, kQuotedSize); !line.empty() && is_utf8(line)) {
    file.refuse("it is text, not a checkpoint or a shard index.", describe_start(file, line));
  }
  std::string names;
  for (const Format* format : formats.rows) names.append(names.empty() ? "" : ", ").append(format->name);
  file.refuse("it is in none of the formats that tensorspan reads (", names, "). It has ", file.size(), " bytes.",
              describe_start(file, start.substr(0, 16)));
}

}  // namespace

const Format* detect_format(const FormatTable& formats, const FilePtr& file) {
  if (file->size() == 0) file->refuse("it is empty. If it was downloaded, try downloading it again.");
  const std::string start = file->read(0, std::min(file->size(), kDetectedSize), "its start");
  for (const Format* format : formats.rows) {
    if (format->detect(file, start)) return format;
  }
  const std::optional<std::string> text = text_in(start);
  if (starts_as_index(text)) return nullptr;
  // This comes first because the user block of an HDF5 file may be any text.
  if (const std::string verdict = formats.describe_foreign(*file); !verdict.empty()) file->refuse(verdict);
  if (!text || !text->starts_with('{')) refuse_unknown(formats, *file, start, text);
  return nullptr;
}

}  // namespace tensorspan
