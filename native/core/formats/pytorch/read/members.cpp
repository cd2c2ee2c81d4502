#include "core/formats/pytorch/read/members.h"

namespace tensorspan::pytorch {
namespace {

constexpr uint64_t kMaxWordSize = 64;

}  // namespace

bool is_saved_pickle(std::string_view name) {
  const size_t slash = name.find('/');
  return slash != std::string_view::npos && name.substr(slash + 1) == kPickleMember;
}

std::optional<std::string> find_saved_folder(const zip::Archive& archive) {
  for (const zip::Member& member : archive.members()) {
    if (is_saved_pickle(member.name)) return member.name.substr(0, member.name.size() - kPickleMember.size());
  }
  return {};
}

std::string saved_folder(const zip::Archive& archive) {
  std::optional<std::string> folder = find_saved_folder(archive);
  if (!folder) fail(Code::Format, "it is a zip archive with no ", kPickleMember, ", nor a whole program of PyTorch's.");
  return std::move(*folder);
}

Members::Members(const zip::Archive& archive, std::string folder) : archive_(archive), folder_(std::move(folder)) {
  const std::string order = read_word("byteorder");
  if (!order.empty() && order != "little" && order != "big")
    fail(Code::Format, "its byte order is ", quote(order), ".");
  is_big_endian_ = order == "big";
}

std::vector<std::string_view> Members::names() const {
  std::vector<std::string_view> names;
  for (const zip::Member& member : archive_.members()) {
    if (member.name.starts_with(folder_)) names.push_back(std::string_view(member.name).substr(folder_.size()));
  }
  return names;
}

const zip::Member& Members::get(std::string_view name) const {
  const zip::Member* member = find(name);
  if (member == nullptr) fail(Code::Format, "its member ", quote(folder_ + std::string(name)), " is missing.");
  return *member;
}

std::string Members::read(std::string_view name, uint64_t limit) const {
  const zip::Member& member = get(name);
  // A saver that has turned checksums off writes 0 for each.
  return archive_.read(member, limit, member.crc != 0);
}

std::string Members::read_word(std::string_view name) const {
  std::string word = find(name) == nullptr ? "" : read(name, kMaxWordSize);
  return word.erase(word.find_last_not_of(" \r\n") + 1);
}

ExpectedReads Members::expect(const std::function<bool(std::string_view name)>& is_chosen) const {
  std::vector<FileRange> ranges;
  for (const std::string_view name : names()) {
    if (is_chosen(name)) ranges.push_back({archive_.file().get(), get(name).offset, get(name).stored_size});
  }
  return expect_reads(ranges);
}

void Members::place(std::string_view name, const Storages::Named& named) const {
  const zip::Member* member = find(name);
  if (member == nullptr) fail(Code::Format, "its storage ", quote(folder_ + std::string(name)), " is missing.");
  StoredPart& whole = named.storage->whole;
  archive_.locate(*member, 0, named.size, whole);
  if (member->crc == 0) whole.checksum = {};
  whole.is_big_endian = is_big_endian_;
}

}  // namespace tensorspan::pytorch
