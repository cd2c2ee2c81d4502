#include <algorithm>

#include "core/formats/pytorch/read/containers.h"
#include "core/formats/pytorch/read/contents.h"

namespace tensorspan::pytorch {
namespace {

using PickleKind = Pickle::Kind;

/// The opcode LONG1 with the ten bytes of PyTorch's number.
constexpr std::string_view kMagic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
/// The protocols before 2 have the same number as text.
constexpr std::string_view kTextMagic = "L119547037146038801333356L\n.";
constexpr int64_t kVersion = 1001;
constexpr uint64_t kFirstGuess = 4096;

/// Reads the pickle at `offset` into `bytes`, and moves past it. Nothing tells its length, so this reads more of the
/// file until that is enough.
Pickle next_pickle(const File& file, uint64_t& offset, std::string& bytes) {
  const uint64_t rest = file.size() - offset;
  for (uint64_t size = kFirstGuess;;) {
    bytes = file.read(offset, std::min({size, rest, kMaxPickleSize}), "its pickle");
    uint64_t needed = 0;
    if (std::optional<Pickle> pickle = read_pickle(bytes, needed)) {
      offset += pickle->size;
      return std::move(*pickle);
    }
    file.check_range(offset, needed, "a pickle of this legacy PyTorch file");
    if (needed > kMaxPickleSize)
      fail(Code::Format, "its pickle has over ", kMaxPickleSize, " bytes, which is the limit.");
    size = std::max(4 * size, needed + kFirstGuess);
  }
}

ExpectedReads expect_counts(const File& file, uint64_t offset, const Pickle& keys, const Storages& storages) {
  std::vector<FileRange> counts;
  for (const Pickle::Ref ref : keys[keys.root].children) {
    const Storages::Named* named = storages.find(keys[ref].text);
    if (named == nullptr || offset > file.size()) break;
    counts.push_back({&file, offset, sizeof(uint64_t)});
    offset += sizeof(uint64_t) + named->size;
  }
  return expect_reads(counts);
}

/// Each storage is its count of elements and then its bytes, in the order of `keys`. Returns where they end.
uint64_t place_storages(const FilePtr& file, uint64_t offset, const Pickle& keys, const Storages& storages) {
  if (!keys[keys.root].is(PickleKind::List)) fail(Code::Format, "its list of storages is no list.");
  const ExpectedReads expected = expect_counts(*file, offset, keys, storages);
  for (const Pickle::Ref ref : keys[keys.root].children) {
    const std::string_view key = keys[ref].text;
    const Storages::Named* named = storages.find(key);
    if (named == nullptr) fail(Code::Format, "it lists the storage ", quote(key), ", whose dtype nothing tells.");
    StoredPart& whole = named->storage->whole;
    if (whole.file) fail(Code::Format, "it lists the storage ", quote(key), " twice.");
    const std::string subject = "its storage " + quote(key);
    uint64_t count = 0;
    file->read(offset, std::as_writable_bytes(std::span(&count, 1)), subject);
    if (count != named->size / named->item_size) {
      fail(Code::Format, subject, " has ", count, " elements, but needs ", named->size / named->item_size, ".");
    }
    whole.file = file;
    whole.offset = offset + sizeof count;
    whole.stored_size = named->size;
    file->check_range(whole.offset, whole.stored_size, subject);
    offset = whole.offset + whole.stored_size;
  }
  for (const Storages::Named& named : storages.all()) {
    if (!named.storage->whole.file) fail(Code::Format, "its storage ", quote(named.key), " is missing.");
  }
  return offset;
}

/// Saving to one open file several times puts one checkpoint after another.
void check_is_last(const File& file, uint64_t end) {
  if (end == file.size()) return;
  const std::string next = file.read(end, std::min<uint64_t>(file.size() - end, kTextMagic.size()), "its end");
  if (!next.starts_with('\x80') && !next.starts_with("PK") && !kTextMagic.starts_with(next)) return;
  fail(Code::Format, "it has several checkpoints or pickles in a row, of which the first ends at byte ", end,
       ". Save each to a file of its own.");
}

}  // namespace

bool has_legacy_magic(std::string_view start) {
  // From protocol 4 on, a frame's nine bytes come after the protocol's two.
  const size_t magic = start.find(kMagic);
  return start.starts_with(kTextMagic) || (start.starts_with('\x80') && (magic == 2 || magic == 11));
}

Index read_legacy(const FilePtr& file) {
  uint64_t offset = 0;
  std::string scratch;
  next_pickle(*file, offset, scratch);
  if (const Pickle version = next_pickle(*file, offset, scratch); version[version.root].integer != kVersion) {
    fail(Code::Format, "its legacy container is of version ", version[version.root].integer, ", not ", kVersion, ".");
  }
  // This one describes the machine that saved the file, which is little-endian whatever that was.
  next_pickle(*file, offset, scratch);
  std::string bytes;
  const Pickle pickle = next_pickle(*file, offset, bytes);
  const Storages storages(pickle);
  const Pickle keys = next_pickle(*file, offset, scratch);
  check_is_last(*file, place_storages(file, offset, keys, storages));
  Index index = read_contents(pickle, storages, file);
  index.version = "legacy";
  return index;
}

}  // namespace tensorspan::pytorch
