#include "core/formats/pytorch/read/storages.h"

#include <cctype>

#include "core/formats/pytorch/storage_classes.h"

namespace tensorspan::pytorch {
namespace {

using PickleKind = Pickle::Kind;
using Ref = Pickle::Ref;

/// Of a storage's key and of its device.
constexpr size_t kMaxLabelSize = 256;
constexpr size_t kMaxMentions = size_t{1} << 21;

DType dtype_of_class(std::string_view name) {
  const std::string_view last = name.substr(name.rfind('.') + 1);
  for (const auto classes : {std::span<const StorageClass>(kStorageClasses), {kOtherStorageClasses}}) {
    for (const StorageClass& each : classes) {
      if (each.name == last && name.starts_with("torch.")) return each.dtype;
    }
  }
  // libtorch names a class after any dtype, as in `Float8_e4m3fnStorage`, though Python has no such class.
  if (std::string dtype(last); name.starts_with("torch.") && last.ends_with("Storage")) {
    dtype.erase(dtype.rfind("Storage"));
    for (char& letter : dtype) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    if (const std::optional<DType> found = find_dtype(dtype == "complexhalf" ? "complex32" : dtype)) return *found;
  }
  fail(Code::Format, "it has a storage of the unknown class ", quote(name), ".");
}

std::string_view label_of(const Pickle::Node& node, const char* what) {
  if (node.is(PickleKind::Text) && node.text.size() <= kMaxLabelSize && is_utf8(node.text)) return node.text;
  fail(Code::Format, "a storage's ", what, " is not text of at most ", kMaxLabelSize, " bytes.");
}

int64_t byte_count(const Pickle::Node& count, DType dtype, std::string_view key) {
  const auto item_size = static_cast<int64_t>(info(dtype).item_size);
  if (count.is(PickleKind::Int) && count.integer >= 0 && count.integer <= kMaxSize / item_size) {
    return count.integer * item_size;
  }
  fail(Code::Format, "the size of its storage ", quote(key), " is not from 0 to 2^53 bytes.");
}

/// The fields of a persistent id that starts with `tag`, else nothing.
std::span<const Ref> fields_of(const Pickle& pickle, Ref ref, std::string_view tag) {
  if (!pickle[ref].is(PickleKind::Persistent)) return {};
  const Pickle::Node& id = pickle[pickle[ref].children[0]];
  if (!id.is(PickleKind::Tuple) || id.children.empty() || pickle[id.children[0]].text != tag) return {};
  return id.children;
}

}  // namespace

Storages::Storages(const Pickle& pickle) {
  for (Ref ref = 0; ref < pickle.nodes.size(); ++ref) {
    if (const std::span<const Ref> id = fields_of(pickle, ref, "storage"); !id.empty()) add(pickle, ref, id);
  }
}

void Storages::add(const Pickle& pickle, Ref ref, std::span<const Ref> id) {
  if (id.size() != 5 && id.size() != 6) fail(Code::Format, "a storage's id has ", id.size(), " fields, not 5 or 6.");
  if (refs_.size() == kMaxMentions) fail(Code::Format, "it refers to storages over ", kMaxMentions, " times.");
  const DType dtype = dtype_of_class(pickle.name_of(id[1]));
  const std::string_view key = label_of(pickle[id[2]], "key");
  const int64_t size = byte_count(pickle[id[4]], dtype, key);
  const auto [position, is_new] = positions_.try_emplace(key, named_.size());
  if (is_new) {
    named_.push_back({key, std::make_shared<SharedStorage>(), static_cast<uint64_t>(size), info(dtype).item_size});
    named_.back().storage->whole.shape = {size};
  }
  const Named& named = named_[position->second];
  if (named.size != static_cast<uint64_t>(size)) {
    fail(Code::Format, "its storage ", quote(key), " is said to have both ", named.size, " and ", size, " bytes.");
  }
  StorageRef range{named.storage, dtype, 0, size, label_of(pickle[id[3]], "device")};
  if (id.size() == 6 && !pickle[id[5]].is(PickleKind::None)) {
    const std::vector<Ref>& view = pickle[id[5]].children;
    if (view.size() != 3) fail(Code::Format, "a range of its storage ", quote(key), " is malformed.");
    range.start = byte_count(pickle[view[1]], dtype, key);
    range.size = byte_count(pickle[view[2]], dtype, key);
    if (range.start + range.size > size) fail(Code::Format, "a range of its storage ", quote(key), " ends after it.");
  }
  refs_.emplace(ref, std::move(range));
}

const Storages::Named* Storages::find(std::string_view key) const {
  const auto found = positions_.find(key);
  return found == positions_.end() ? nullptr : &named_[found->second];
}

const StorageRef* Storages::find(Ref ref) const {
  const auto found = refs_.find(ref);
  return found == refs_.end() ? nullptr : &found->second;
}

Ref without_source(const Pickle& pickle, Ref ref) {
  const std::span<const Ref> id = fields_of(pickle, ref, "module");
  return id.size() >= 2 && pickle[id[1]].is(PickleKind::Global) ? id[1] : ref;
}

}  // namespace tensorspan::pytorch
