#pragma once

#include <functional>
#include <unordered_map>

#include "core/formats/pytorch/pickle.h"
#include "core/formats/pytorch/read/members.h"

namespace tensorspan::pytorch {

/// A tensor that a program describes in JSON, as a view of one member's bytes.
struct DescribedTensor {
  std::string member;
  /// PyTorch's name, such as "float32".
  std::string_view dtype;
  Dims shape;
  Dims strides;
  int64_t offset = 0;
  std::string device;
};

/// A program's tensors lie in several pickles and in JSON. This joins them into one graph of a pickle's nodes, so that
/// views, ties and dtypes are read as those of `torch.save` are. The methods throw message fragments.
class Graph {
 public:
  using Ref = Pickle::Ref;
  /// Gives the name of the member that has the storage with this key.
  using StorageNaming = std::function<std::string(const std::string& key)>;

  /// `archive` outlives this.
  Graph(const zip::Archive& archive, const std::string& folder);
  Graph(const Graph&) = delete;

  const Members& members() const { return folders_.front().members; }
  const Pickle& pickle() const { return pickle_; }
  const Pickle::Node& operator[](Ref ref) const { return pickle_[ref]; }
  /// Whether a pickle or a description has referred to the member as a storage.
  bool has_storage(const std::string& name) const { return storages_.contains(name); }

  /// Reads a member, and counts it toward the limit on all that is read. The bytes live as long as the graph.
  std::string_view read_member(const std::string& name);
  Value read_json(const std::string& name);

  // Each of these returns the root of what it has added.

  Ref add_pickle(Pickle other, const StorageNaming& naming);
  Ref add_pickle(const std::string& name, const StorageNaming& naming);
  /// Adds the member that is itself a file of `torch.save`.
  Ref add_saved(const std::string& name);
  Ref add_tensor(const DescribedTensor& tensor);
  Ref add_text(std::string text);
  Ref add_container(Pickle::Kind kind, std::vector<Ref> children);
  Ref add_call(std::string_view callee, std::vector<Ref> args, Ref state = Pickle::kAbsent);
  /// Makes every mention of `ref` one of `call`, which `add_call` has made.
  void replace(Ref ref, Ref call) { pickle_.nodes[ref] = pickle_.nodes[call]; }

  /// Counts work and memory that the size of the members does not bound, such as the names under a shared module.
  void charge(uint64_t bytes);

  /// The structure and the entries of `root`. This ends the use of the graph.
  Index read(Ref root);

 private:
  /// The members of the program's archive, or of one inside it.
  struct Folder {
    Members members;
    /// A storage's key in the joined graph is this and then the name of its member.
    std::string prefix;
  };

  std::string_view read_member(const Members& members, const std::string& name);
  Ref add_pickle(Pickle other, const Folder& folder, const StorageNaming& naming);
  Ref add_node(Pickle::Node node);
  Ref add_global(std::string_view name);
  Ref add_dims(const Dims& dims);
  Ref add_storage_key(const Folder& folder, const std::string& name);

  Pickle pickle_;
  /// The texts that the nodes of the joined pickles refer to.
  std::deque<std::deque<std::string>> made_texts_;
  std::unordered_map<std::string, Ref> saved_;
  std::deque<zip::Archive> inner_archives_;
  std::deque<Folder> folders_;
  /// By the key that the storage has in the joined graph.
  std::unordered_map<std::string, const Folder*> storages_;
  uint64_t charged_ = 0;
};

}  // namespace tensorspan::pytorch
