#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "core/checkpoint/convert/convert.h"
#include "core/checkpoint/read/open.h"
#include "core/checkpoint/read/read.h"
#include "core/formats/pytorch/read/contents.h"
#include "core/formats/table.h"
#include "fuzz.h"
#include "local_supplier.h"

namespace tensorspan::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFileMarker = "--file ";
constexpr std::string_view kNameLetters = "abcdefghijklmnopqrstuvwxyz0123456789._-";
constexpr size_t kMostFiles = 8;
/// Entries are read one at a time, so that a bad one hides no other. The rest are read only all together.
constexpr size_t kMostReadAlone = 32;
/// A view with zero strides can stand for more than any disk holds.
constexpr uint64_t kMostConverted = 1 << 20;
constexpr uint64_t kConvertOneIn = 8;
constexpr uint64_t kDistantOneIn = 5;
constexpr size_t kStorageFileSize = 1 << 12;

constexpr std::initializer_list<Code> kRefusals{Code::Format, Code::Checksum, Code::Unsupported, Code::File};

bool accepts_any_checksum = false;
bool has_seen_mismatch = false;

/// A folder that lasts as long as the process.
const std::string& scratch() {
  static std::string folder = fs::temp_directory_path() / "tensorspan-fuzz-XXXXXX";
  static const bool is_made = mkdtemp(folder.data()) && std::atexit([] { fs::remove_all(folder); }) == 0;
  require(is_made, "there is a temporary folder");
  return folder;
}

/// The files of one input.
class Files {
 public:
  explicit Files(std::string_view input) {
    if (!input.starts_with(kFileMarker)) add("model", std::exchange(input, {}));
    while (!input.empty() && paths_.size() < kMostFiles) {
      input.remove_prefix(kFileMarker.size());
      const std::string_view part = input.substr(0, input.find(kFileMarker));
      input.remove_prefix(part.size());
      const std::string_view name = part.substr(0, std::min<size_t>(part.find_first_not_of(kNameLetters), 100));
      add(name.empty() || name[0] == '.' ? "model" : name, part.substr(std::min(part.size(), name.size() + 1)));
    }
  }
  ~Files() {
    for (const std::string& path : paths_) fs::remove(path);
  }

  const std::string& first() const { return paths_[0]; }

 private:
  void add(std::string_view name, std::string_view content) {
    const std::string& path = paths_.emplace_back(scratch() + "/" + std::string(name));
    std::ofstream file(path, std::ios::binary);
    file << content;
    file.close();
    require(file.good(), "the input can be written");
    // Opening a file that was written in this tick of the clock would wait for the next.
    fs::last_write_time(path, fs::file_time_type::clock::now() - std::chrono::hours(1));
  }

  std::vector<std::string> paths_;
};

/// Whether `work` got through.
template <typename Work>
bool attempt(Work&& work) try {
  work();
  return true;
} catch (const Error& error) {
  check_refusal(error, kRefusals);
  return false;
}

/// A digest of each part. Adds their sizes to `total`.
std::vector<uint64_t> read_parts(const Index& index, std::span<const size_t> positions, const ReadOptions& options,
                                 uint64_t& total) {
  Task task;
  std::vector<uint64_t> digests;
  for (const Item& item : read_items(index, positions, options, task)) {
    for (const Item::Part& part : item.parts) {
      digests.push_back(touch(part.tensor));
      total += std::min<uint64_t>(part.tensor.byte_length(), kMostConverted);
    }
  }
  return digests;
}

/// Lists, reads and verifies. Returns whether all of that worked, for few enough bytes to convert.
bool exercise(const Index& index) {
  check_crossing(index.metadata);
  check_crossing(structure_of(index));
  uint64_t total = 0;
  std::vector<size_t> all;
  for (size_t position = 0; position < index.entries.size(); ++position) {
    all.push_back(position);
    require(is_utf8(index.entries[position].name), "a name is UTF-8");
    if (position >= kMostReadAlone) continue;
    attempt([&] { check_crossing(describe_entry(index, position)); });
    std::optional<std::vector<uint64_t>> mapped;
    std::optional<std::vector<uint64_t>> copied;
    attempt([&] { mapped = read_parts(index, {&position, 1}, {.raw = RawAccess::Map}, total); });
    attempt([&] { copied = read_parts(index, {&position, 1}, {}, total); });
    require(mapped == copied, "mapping and reading give the same");
  }
  const bool is_read = attempt([&] { read_parts(index, all, {.verify = true}, total); });
  Task task;
  return attempt([&] { verify_checkpoint(index, task); }) && is_read && total < kMostConverted;
}

void convert(const std::string& from, const Format& format, bool reshapes) {
  // No input can name a file that starts with a dot.
  const std::string to = scratch() + "/.converted";
  ConvertOptions options;
  options.write.format = format.name;
  options.write.sync = false;
  options.strict = false;
  if (reshapes) {
    options.root = "";
    options.rename = {{"*.*", "*_*"}};
    options.dtype = DType::Float32;
    options.allow_overflow = true;
  }
  Task task;
  try {
    convert_checkpoint(formats(), from, to, options, task);
  } catch (const Error& error) {
    return check_refusal(error, {Code::Unsupported, Code::InvalidArgument, Code::Format, Code::Checksum});
  }
  try {
    verify_checkpoint(open_checkpoint(formats(), to), task);
  } catch (const Error& error) {
    require(false, "what a conversion writes can be read", error.what());
  }
  fs::remove(to);
}

}  // namespace

/// Takes the place of `Checksum::operator==`, since no mutation would get past a checksum.
bool checksums_match(const Checksum& one, const Checksum& other) asm("__wrap__ZNK10tensorspan8ChecksumeqERKS0_");
bool checksums_match(const Checksum& one, const Checksum& other) {
  if (one.algorithm != other.algorithm) return false;
  if (one.bytes == other.bytes) return true;
  has_seen_mismatch = true;
  return accepts_any_checksum;
}

void checkpoint(std::string_view input) {
  const Files files(input);
  const uint64_t choice = checksum_of(Algorithm::Crc32, bytes_of(input)).as_integer();
  has_seen_mismatch = false;
  for (const bool is_lenient : {false, true}) {
    accepts_any_checksum = is_lenient;
    Index index;
    const auto open = [&] {
      index = choice % kDistantOneIn == 0 ? open_checkpoint(formats(), open_as_distant(files.first()))
                                          : open_checkpoint(formats(), files.first());
    };
    if (attempt(open) && exercise(index) && choice % kConvertOneIn == 0) {
      convert(files.first(), *formats().rows[choice / kConvertOneIn % formats().rows.size()], choice >> 31 != 0);
    }
    if (!has_seen_mismatch) break;
  }
}

void pickle(std::string_view input) {
  static const FilePtr file = File::open(Files(std::string(kStorageFileSize, '\0')).first());
  Index index;
  const bool is_read = attempt([&] {
    const pytorch::Pickle pickle = pytorch::read_pickle(input);
    const pytorch::Storages storages(pickle);
    for (const pytorch::Storages::Named& named : storages.all()) {
      file->check_range(0, named.size, "a storage");
      named.storage->whole.file = file;
      named.storage->whole.stored_size = named.size;
    }
    index = pytorch::read_contents(pickle, storages, file);
  });
  if (is_read) exercise(index);
}

}  // namespace tensorspan::fuzz
