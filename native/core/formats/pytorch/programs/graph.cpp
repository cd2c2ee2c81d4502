#include "core/formats/pytorch/programs/graph.h"

#include <algorithm>

#include "core/formats/pytorch/read/contents.h"
#include "core/value/json.h"
#include "core/zip/records.h"

namespace tensorspan::pytorch {
namespace {

constexpr size_t kMaxJoinedNodes = size_t{1} << 24;
constexpr uint64_t kMaxJsonSize = 100'000'000;
/// What may be charged is a base and so much for each byte that was read, up to a limit.
constexpr uint64_t kBaseCharge = uint64_t{32} << 20;
constexpr uint64_t kChargePerByte = 64;
constexpr uint64_t kMaxCharge = uint64_t{1} << 30;

[[noreturn]] void refuse_without_data(std::string_view member) {
  fail(Code::Format, "its member ", quote(member),
       " has no data for its tensor, as when a model is saved from the meta ", "device or with fake tensors.");
}

}  // namespace

Graph::Graph(const zip::Archive& archive, const std::string& folder) {
  pickle_.nodes.emplace_back();
  folders_.push_back({Members(archive, folder), ""});
}

void Graph::charge(uint64_t bytes) {
  const uint64_t budget = std::min(kMaxCharge, kBaseCharge + kChargePerByte * pickle_.size);
  if ((charged_ += bytes) <= budget) return;
  fail(Code::Format, "the names and descriptions of its tensors take over ", budget, " bytes, which is the limit.");
}

std::string_view Graph::read_member(const Members& members, const std::string& name) {
  const std::string& bytes = pickle_.made_texts.emplace_back(members.read(name, kMaxPickleSize - pickle_.size));
  pickle_.size += bytes.size();
  return bytes;
}

std::string_view Graph::read_member(const std::string& name) { return read_member(members(), name); }

Value Graph::read_json(const std::string& name) {
  const std::string text = members().read(name, std::min(kMaxJsonSize, kMaxPickleSize - pickle_.size));
  pickle_.size += text.size();
  try {
    return parse_json(text);
  } catch (const Error& error) {
    fail(error.code(), "in its member ", quote(name), ", ", error.what());
  }
}

Graph::Ref Graph::add_node(Pickle::Node node) {
  if (pickle_.nodes.size() >= kMaxJoinedNodes)
    fail(Code::Format, "its pickles have over ", kMaxJoinedNodes, " values, which is the limit.");
  pickle_.nodes.push_back(std::move(node));
  return static_cast<Ref>(pickle_.nodes.size() - 1);
}

Graph::Ref Graph::add_container(Pickle::Kind kind, std::vector<Ref> children) {
  charge(sizeof(Pickle::Node) + children.size() * sizeof(Ref));
  return add_node({kind, 0, {}, std::move(children)});
}

Graph::Ref Graph::add_text(std::string text) {
  charge(sizeof(Pickle::Node) + text.size());
  return add_node({Pickle::Kind::Text, 0, pickle_.made_texts.emplace_back(std::move(text)), {}});
}

Graph::Ref Graph::add_global(std::string_view name) {
  const Ref ref = add_text(std::string(name));
  pickle_.nodes[ref].kind = Pickle::Kind::Global;
  pickle_.nodes[ref].integer = static_cast<int64_t>(name.rfind('.'));
  return ref;
}

Graph::Ref Graph::add_call(std::string_view callee, std::vector<Ref> args, Ref state) {
  const Ref callable = add_global(callee);
  const Ref tuple = add_container(Pickle::Kind::Tuple, std::move(args));
  return add_container(Pickle::Kind::Object,
                       {callable, tuple, Pickle::kAbsent, state, Pickle::kAbsent, Pickle::kAbsent});
}

Graph::Ref Graph::add_dims(const Dims& dims) {
  std::vector<Ref> refs;
  for (const int64_t dim : dims) refs.push_back(add_node({Pickle::Kind::Int, dim, {}, {}}));
  return add_container(Pickle::Kind::Tuple, std::move(refs));
}

Graph::Ref Graph::add_storage_key(const Folder& folder, const std::string& name) {
  const Ref key = add_text(folder.prefix + name);
  storages_.try_emplace(folder.prefix + name, &folder);
  return key;
}

Graph::Ref Graph::add_pickle(Pickle other, const Folder& folder, const StorageNaming& naming) {
  const auto base = static_cast<Ref>(pickle_.nodes.size());
  for (Pickle::Node& node : other.nodes) {
    for (Ref& child : node.children) child += child == Pickle::kAbsent ? 0 : base;
    add_node(std::move(node));
  }
  made_texts_.push_back(std::move(other.made_texts));
  for (Ref ref = base; ref < base + other.nodes.size(); ++ref) {
    if (!pickle_[ref].is(Pickle::Kind::Persistent)) continue;
    const Pickle::Node& id = pickle_[pickle_[ref].children[0]];
    if (!id.is(Pickle::Kind::Tuple) || id.children.size() < 3 || pickle_[id.children[0]].text != "storage") continue;
    std::vector<Ref> fields = id.children;
    const Pickle::Node& key = pickle_[fields[2]];
    fields[2] = add_storage_key(
        folder, naming(key.is(Pickle::Kind::Int) ? std::to_string(key.integer) : std::string(key.text)));
    pickle_.nodes[ref].children[0] = add_container(Pickle::Kind::Tuple, std::move(fields));
  }
  return base + other.root;
}

Graph::Ref Graph::add_pickle(Pickle other, const StorageNaming& naming) {
  return add_pickle(std::move(other), folders_.front(), naming);
}

Graph::Ref Graph::add_pickle(const std::string& name, const StorageNaming& naming) {
  return add_pickle(read_pickle(read_member(name)), naming);
}

Graph::Ref Graph::add_saved(const std::string& name) {
  if (const auto known = saved_.find(name); known != saved_.end()) return known->second;
  const zip::Member& member = members().get(name);
  if (member.method != zip::kStored || member.is_encrypted) {
    fail(Code::Unsupported, "its member ", quote(name), " is an archive that has been compressed again. Use the file ",
         "as PyTorch wrote it, or zip it with no compression.");
  }
  const zip::Archive& inner = inner_archives_.emplace_back(members().archive().file(), member.offset, member.size);
  const Folder& folder = folders_.emplace_back(Folder{Members(inner, saved_folder(inner)), name + "/"});
  const Ref root = add_pickle(read_pickle(read_member(folder.members, std::string(kPickleMember))), folder,
                              [](const std::string& key) { return "data/" + key; });
  return saved_[name] = root;
}

Graph::Ref Graph::add_tensor(const DescribedTensor& tensor) {
  const uint64_t size = members().get(tensor.member).size;
  if (size == 0 && std::ranges::count(tensor.shape, 0) == 0) refuse_without_data(tensor.member);
  const Ref id =
      add_container(Pickle::Kind::Tuple, {add_text("storage"), add_global("torch.storage.UntypedStorage"),
                                          add_storage_key(folders_.front(), tensor.member), add_text(tensor.device),
                                          add_node({Pickle::Kind::Int, static_cast<int64_t>(size), {}, {}})});
  constexpr Ref kNone = 0;
  return add_call("torch._utils._rebuild_tensor_v3",
                  {add_container(Pickle::Kind::Persistent, {id}), add_node({Pickle::Kind::Int, tensor.offset, {}, {}}),
                   add_dims(tensor.shape), add_dims(tensor.strides), add_node({Pickle::Kind::Bool, 0, {}, {}}), kNone,
                   add_global("torch." + std::string(tensor.dtype))});
}

Index Graph::read(Ref root) {
  pickle_.root = root;
  const Storages storages(pickle_);
  for (const Storages::Named& named : storages.all()) {
    const auto placed = storages_.find(std::string(named.key));
    if (placed == storages_.end()) fail(Code::Format, "its storage ", quote(named.key), " is missing.");
    const Folder& folder = *placed->second;
    const std::string_view name = named.key.substr(folder.prefix.size());
    if (named.size > 0 && folder.members.get(name).size == 0) refuse_without_data(named.key);
    folder.members.place(name, named);
  }
  return read_contents(pickle_, storages, members().archive().file());
}

}  // namespace tensorspan::pytorch
