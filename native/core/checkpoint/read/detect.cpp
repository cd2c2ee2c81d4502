#include "core/checkpoint/read/detect.h"

#include <algorithm>
#include <cctype>

#include "core/file/text.h"
#include "core/formats/pytorch/containers.h"
#include "core/formats/pytorch/format.h"
#include "core/zip/archive.h"

namespace tensorspan {
namespace {

using namespace std::string_view_literals;

constexpr uint64_t kSniffedSize = 1024;
constexpr size_t kDetectedSize = 64;
constexpr size_t kQuotedSize = 60;
constexpr size_t kTarMagicOffset = 257;

struct Foreign {
  std::string_view magic;
  std::string_view verdict;
};

constexpr Foreign kForeign[] = {
    {"algg", "it is a GGML LoRA adapter, which tensorspan does not read."},
    {"nsgg", "it is a saved llama.cpp session, which tensorspan does not read."},
    {"\x80\x02", "it seems to be a Python pickle, but not one that torch.save wrote."},
    {"\x80\x03", "it seems to be a Python pickle, but not one that torch.save wrote."},
    {"\x80\x04", "it seems to be a Python pickle, but not one that torch.save wrote."},
    {"\x80\x05", "it seems to be a Python pickle, but not one that torch.save wrote."},
    {"\x89HDF", "it is an HDF5 file, which tensorspan does not read."},
    {"MGKV", "it is a MEGA KV-cache sidecar, which tensorspan does not read yet."},
    {"\x1f\x8b", "it is compressed with gzip. Unpack it first."},
    {"\x28\xb5\x2f\xfd", "it is compressed with zstd. Unpack it first."},
    {"\xfd\x37zXZ", "it is compressed with xz. Unpack it first."},
    {"\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"sv,
     "it starts with zeros, as an unfinished download may. Try downloading it again."},
};

/// The start of a text file after any white space, or nothing for binary data.
std::optional<std::string> text_in(std::string start) {
  // The length of a safetensors header can spell "{" or "<", but its high half is zero, as no text's is.
  if (start.size() >= 8 && start.compare(4, 4, "\0\0\0\0"sv) == 0) return {};
  decode_text(start);
  const auto is_control = [](unsigned char byte) { return byte < 0x20 && std::isspace(byte) == 0; };
  if (start.empty() || std::ranges::any_of(std::string_view(start).substr(0, 8), is_control)) return {};
  return start.erase(0, start.find_first_not_of(" \t\r\n"));
}

std::string format_names() {
  std::string names;
  for (const Format& format : formats()) names += (names.empty() ? "" : ", ") + std::string(format.name);
  return names;
}

}  // namespace

const Format* detect_format(const FilePtr& opened) {
  const File& file = *opened;
  if (file.size() == 0) file.refuse("it is empty. If it was downloaded, try downloading it again.");
  const std::string start = file.read(0, std::min(file.size(), kSniffedSize), "its start");
  const std::optional<std::string> text = text_in(start);
  // Some bytes of a damaged length may look like text, but not with these after them.
  if (text && text->starts_with('{') && start.find("{\"", 8) != 8) return nullptr;
  if (text && text->starts_with("version https://git-lfs")) {
    file.refuse("it is a Git LFS pointer, not the file itself. Run `git lfs pull` to fetch that.");
  }
  if (text && text->starts_with('<') && text->find('>') != std::string::npos && start.find("{\"", 8) != 8) {
    file.refuse("it is an HTML or XML page, not a checkpoint. A download may have saved an error or a login page.");
  }

  if (zip::has_magic(start) && pytorch::is_pytorch_archive(opened, start)) return &kPyTorch;
  for (const Format& format : formats()) {
    if (format.detect(std::string_view(start).substr(0, kDetectedSize), file.size())) return &format;
  }
  if (text && text->starts_with('{')) return nullptr;
  if (start.size() > kTarMagicOffset && std::string_view(start).substr(kTarMagicOffset).starts_with("ustar")) {
    file.refuse("it is a tar archive, which tensorspan does not read. Unpack it first; or if it is from a PyTorch ",
                "that still saved that container, load it there and save it again.");
  }
  for (const Foreign& foreign : kForeign) {
    if (start.starts_with(foreign.magic)) file.refuse(foreign.verdict);
  }
  if (text && text->empty()) file.refuse("it starts with nothing but white space.");
  if (const std::string line = text.value_or("").substr(0, kQuotedSize); !line.empty() && is_utf8(line)) {
    file.refuse("it is text, not a checkpoint or a shard index. It starts with ", quote(line), ".");
  }
  file.refuse("it is in none of the formats that tensorspan reads (", format_names(), "). It has ", file.size(),
              " bytes and starts with ", quote(start.substr(0, 16)), ".");
}

}  // namespace tensorspan
