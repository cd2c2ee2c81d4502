#include "core/formats/ztensor/container.h"

#include <cerrno>

#include "core/file/path.h"
#include "core/formats/ztensor/frames.h"

namespace tensorspan::ztensor {
namespace {

constexpr uint32_t kContainerVersion = 2;
constexpr size_t kMaxShards = 100'000;
constexpr uint64_t kHashedAtOnce = uint64_t{1} << 20;

/// It becomes part of a path, so it can name no other folder.
void check_shard_name(std::string_view name) {
  constexpr std::string_view kAllowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-";
  if (!name.empty() && name.size() <= 64 && name[0] != '.' && name.find_first_not_of(kAllowed) == name.npos) return;
  fail(Code::Format, "the name of its shard ", quote(name),
       " is not 1 to 64 letters, digits, dots, hyphens and underscores, with no dot first.");
}

void verify_shard(const File& file, const Checksum& stored, Task& task) {
  task.total_bytes += file.size();
  Hasher hasher(stored.algorithm);
  std::vector<std::byte> buffer(std::min(kHashedAtOnce, file.size()));
  const FileRange whole{&file, 0, file.size()};
  const ExpectedReads expected = expect_reads({&whole, 1});
  for (uint64_t at = 0; at < file.size(); at += buffer.size()) {
    const auto run = std::span(buffer).first(std::min<uint64_t>(buffer.size(), file.size() - at));
    file.read(at, run, "its data");
    hasher.update(run);
    task.advance(run.size());
  }
  const Checksum found = hasher.finish();
  if (found == stored) return;
  fail(Code::Checksum, "Cannot read ", file.path(), ": its ", name_of(stored.algorithm), " is ", found.hex(),
       ", but the root file says ", stored.hex(), ". The shard is damaged, or belongs to another checkpoint.");
}

}  // namespace

Footer Footer::read(const File& file) {
  const bool has_room = file.size() >= kMagicSize + kSize;
  const std::string bytes = has_room ? file.read(file.size() - kSize, kSize, "its footer") : "";
  if (!bytes.ends_with(kMagic2)) {
    file.refuse("its ", file.size(), " bytes do not end with a zTensor footer. It may be cut off; try downloading it ",
                "again.");
  }
  const auto version = integer_at<uint32_t>(bytes, 24);
  if (version != kContainerVersion) file.refuse("its footer has version ", version, ", not 2.");
  const Footer footer{integer_at<uint64_t>(bytes, 0), integer_at<uint64_t>(bytes, 8), integer_at<uint64_t>(bytes, 16)};
  if (footer.length == 0 && (footer.offset != 0 || footer.hash != 0)) {
    file.refuse("its footer gives an offset or a hash for a manifest of 0 bytes.");
  }
  return footer;
}

std::string Footer::bytes() const {
  std::string footer;
  for (const uint64_t field : {offset, length, hash}) append_integer(footer, field);
  for (const uint32_t field : {kContainerVersion, uint32_t{0}}) append_integer(footer, field);
  return footer.append(kMagic2);
}

Shards read_shards(cbor::Reader& reader) {
  Shards shards;
  reader.each_named("its table of shards", [&](std::string_view name) {
    check_shard_name(name);
    if (shards.size() == kMaxShards) fail(Code::Format, "it has over ", kMaxShards, " shards.");
    Shard& shard = shards[name];
    reader.each_field("a shard", [&](std::string_view key) {
      if (key == "size") shard.size = reader.uint("a shard's size");
      if (key == "digest") shard.digest = reader.text("a shard's digest");
      return key == "size" || key == "digest";
    });
    if (shard.size < kMagicSize + Footer::kSize || shard.digest.empty()) {
      fail(Code::Format, "its shard ", quote(name), " needs a digest, and a size of 48 bytes or more.");
    }
  });
  return shards;
}

std::string shard_path(const std::string& root, std::string_view name) {
  return root.substr(0, root.size() - extension_of(root).size()) + "-" + std::string(name) + ".zt";
}

FilePtr open_shard(const File& root, std::string_view name, const Shard& shard, Index& index) {
  StoredPart whole;
  parse_digest(shard.digest, Version::V2, whole);
  const std::string path = shard_path(root.path(), name);
  FilePtr file;
  try {
    file = root.open_beside(name_in_folder(path));
  } catch (const Error& error) {
    if (error.system_error() != ENOENT) throw;
    index.file_checks.push_back([root = root.path(), path](Task&) {
      fail(Code::Format, "Cannot read ", root, ": its shard ", path, " is missing.");
    });
    return nullptr;
  }
  if (file->size() != shard.size) {
    root.refuse("its shard ", path, " has ", file->size(), " bytes, not ", shard.size,
                ". It may be cut off, or belong to another checkpoint.");
  }
  if (file->read(0, kMagicSize, "its magic number") != kMagic2) root.refuse("its shard ", path, " is not zTensor 2.");
  Footer::read(*file);
  if (whole.checksum) {
    index.file_checks.push_back([file, stored = whole.checksum](Task& task) { verify_shard(*file, stored, task); });
  }
  return file;
}

std::optional<std::vector<std::string>> shard_names_at(const std::string& path) try {
  const FilePtr file = File::open(path);
  const Footer footer = Footer::read(*file);
  std::vector<std::string> names;
  // Of the keys that we write, this is the shortest, and so the first.
  const std::string key = cbor::Writer().text("shards").bytes;
  if (footer.length == 0 || file->read(footer.offset + 1, key.size(), "its manifest") != key) return names;
  const Manifest manifest(*file, footer.offset, footer.length);
  cbor::Reader reader(manifest.bytes().substr(std::min<size_t>(1 + key.size(), footer.length)),
                      cbor::Reader::Rules::Deterministic);
  for (const auto& [name, shard] : read_shards(reader)) names.emplace_back(name);
  return names;
} catch (const Error& error) {
  if (error.code() != Code::Format && error.system_error() != ENOENT) return std::nullopt;
  return std::vector<std::string>();
}

}  // namespace tensorspan::ztensor
