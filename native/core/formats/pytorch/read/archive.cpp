#include "core/zip/archive.h"

#include <algorithm>
#include <cstring>

#include "core/formats/pytorch/metadata.h"
#include "core/formats/pytorch/read/containers.h"
#include "core/formats/pytorch/read/contents.h"
#include "core/value/json.h"
#include "core/zip/records.h"

namespace tensorspan::pytorch {
namespace {

constexpr std::string_view kPickleMember = "data.pkl";
constexpr uint64_t kMaxWordSize = 64;

bool is_pickle(std::string_view name) {
  const size_t slash = name.find('/');
  return slash != std::string_view::npos && name.substr(slash + 1) == kPickleMember;
}

const zip::Member* find_pickle(const zip::Archive& archive) {
  const auto found = std::ranges::find_if(archive.members(), is_pickle, &zip::Member::name);
  return found == archive.members().end() ? nullptr : &*found;
}

/// A saver that has turned checksums off writes 0 for each.
std::string read_member(const zip::Archive& archive, const zip::Member& member, uint64_t limit) {
  return archive.read(member, limit, member.crc != 0);
}

/// Empty when the member is absent.
std::string read_word(const zip::Archive& archive, const std::string& name) {
  const zip::Member* member = archive.find(name);
  std::string word = member == nullptr ? "" : read_member(archive, *member, kMaxWordSize);
  return word.erase(word.find_last_not_of(" \r\n") + 1);
}

Value read_metadata(const zip::Archive& archive, const std::string& folder) {
  const zip::Member* member = archive.find(folder + std::string(kMetadataMember));
  if (member == nullptr) return Value::of(Value::Kind::Dict);
  Value metadata = parse_json(read_member(archive, *member, kMaxMetadataSize));
  if (!metadata.is(Value::Kind::Dict)) fail(Code::Format, "its metadata is ", describe(metadata.kind), ", not a dict.");
  return metadata;
}

void place_storages(const zip::Archive& archive, const std::string& folder, const Storages& storages) {
  const std::string order = read_word(archive, folder + "byteorder");
  if (!order.empty() && order != "little" && order != "big")
    fail(Code::Format, "its byte order is ", quote(order), ".");
  for (const Storages::Named& named : storages.all()) {
    const std::string name = folder + "data/" + std::string(named.key);
    const zip::Member* member = archive.find(name);
    if (member == nullptr) fail(Code::Format, "its storage ", quote(name), " is missing.");
    StoredPart& whole = named.storage->whole;
    archive.locate(*member, 0, named.size, whole);
    if (member->crc == 0) whole.checksum = {};
    whole.is_big_endian = order == "big";
  }
}

}  // namespace

bool is_pytorch_archive(const FilePtr& file, std::string_view start) {
  // PyTorch puts the pickle first, which spares reading the directory twice, and tells a file that is cut off too.
  if (zip::LocalHeader first; start.size() >= sizeof first) {
    std::memcpy(&first, start.data(), sizeof first);
    const std::string_view name = start.substr(sizeof first, first.facts.name_size);
    if (is_pickle(name)) return true;
    if (name.ends_with(".npy")) return false;
  }
  return find_pickle(zip::Archive(file)) != nullptr;
}

Index read_archive(const FilePtr& file) {
  const zip::Archive archive(file);
  const zip::Member* member = find_pickle(archive);
  if (member == nullptr) fail(Code::Format, "its directory does not list ", kPickleMember, ".");
  const std::string folder = member->name.substr(0, member->name.size() - kPickleMember.size());
  if (archive.find(folder + "constants.pkl") != nullptr) {
    fail(Code::Format, "it is a TorchScript program, which tensorspan does not read. In Python, save its weights with ",
         "torch.save(torch.jit.load(path).state_dict(), other_path).");
  }
  const std::string bytes = read_member(archive, *member, kMaxPickleSize);
  const Pickle pickle = read_pickle(bytes);
  const Storages storages(pickle);
  place_storages(archive, folder, storages);
  Index index = read_contents(pickle, storages, file);
  index.version = "zip";
  index.metadata = read_metadata(archive, folder);
  return index;
}

}  // namespace tensorspan::pytorch
