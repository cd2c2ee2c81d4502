#include <algorithm>
#include <cerrno>
#include <unordered_map>

#include "core/checkpoint/rules.h"
#include "core/checkpoint/shards/folder_contents.h"
#include "core/checkpoint/shards/shard_index.h"
#include "core/checkpoint/shards/shard_values.h"
#include "core/checkpoint/structure.h"
#include "core/cpu/parallel.h"
#include "core/file/describe_start.h"
#include "core/file/distant_file.h"
#include "core/value/json.h"
#include "core/value/references.h"
#include "core/value/text.h"

namespace tensorspan {
namespace {

using Kind = Value::Kind;

constexpr size_t kNowhere = SIZE_MAX;

Value parse_index(const File& file) {
  if (file.size() > kMaxIndexSize) {
    file.refuse("it is JSON of ", file.size(), " bytes, but a shard index has at most ", kMaxIndexSize, ".");
  }
  std::string text = file.read(0, file.size(), "its text");
  if (!decode_text(text)) file.refuse("it starts as UTF-16 or UTF-32 text, but is cut off or damaged.");
  Value root;
  try {
    // A large file of other JSON is not worth parsing.
    if (text.size() < size_t{1} << 20 || text.find("weight_map") != std::string::npos) root = parse_json(text);
  } catch (const Error& error) {
    file.refuse("it starts as a shard index does, but ", error.what());
  }
  const Value* map = root.find("weight_map");
  if (map == nullptr) {
    file.refuse("it is JSON with no \"weight_map\", so not a shard index.", describe_start(file, text.substr(0, 60)));
  }
  if (!map->is(Kind::Dict)) file.refuse("its \"weight_map\" is ", describe(map->kind), ", not a dict.");
  return root;
}

/// A shard's name is judged by its text alone, since a hub cache is made of links that lead out of the folder.
std::string checked_shard_name(const File& file, const std::string& tensor, const Value& name) {
  if (!name.is(Kind::Text)) file.refuse_tensor(tensor, "its shard is ", describe(name.kind), ", not a file's name.");
  std::string path = name.text;
  std::ranges::replace(path, '\\', '/');
  const bool has_drive = path.size() > 2 && path.compare(1, 2, ":/") == 0;
  const bool is_url = path.find("://") != std::string::npos;
  if (path.starts_with('/') || has_drive || is_url || ("/" + path + "/").find("/../") != std::string::npos) {
    file.refuse_tensor(tensor, "its shard ", quote(name.text),
                       " is outside the index's folder. A name may not be absolute or a URL, or have \"..\" in it.");
  }
  while (path.starts_with("./")) path.erase(0, path.find_first_not_of('/', 1));
  if (path.empty() || std::ranges::any_of(path, [](unsigned char byte) { return byte < 0x20; })) {
    file.refuse_tensor(tensor, "its shard ", quote(name.text), " is not a file's name.");
  }
  return path;
}

/// Gathers the entries and the metadata of the shards into one index.
class Merger {
 public:
  Merger(const FormatTable& formats, const File& file, OpenShard open_shard)
      : formats_(formats), file_(file), open_shard_(open_shard) {}

  void open_together(const Value& weight_map) {
    std::vector<std::pair<const std::string*, const Value*>> firsts;
    std::unordered_set<std::string_view> seen;
    for (size_t at = 0; at < weight_map.children.size(); at += 2) {
      const Value& name = weight_map.children[at + 1];
      if (seen.insert(name.text).second) firsts.emplace_back(&weight_map.children[at].text, &name);
    }
    std::vector<std::string> names;
    for (const auto& [tensor, name] : firsts) names.push_back(checked_shard_name(file_, *tensor, *name));
    std::vector<Index> indexes(names.size());
    parallel_for(
        names.size(), [&](size_t at) { indexes[at] = open(names[at], *firsts[at].first); }, most_opened_at_once(file_));
    for (size_t at = 0; at < names.size(); ++at) opened_.try_emplace(names[at], std::move(indexes[at]));
  }

  void add_listed(const std::string& tensor, const Value& shard_name) {
    // Neighbouring tensors are mostly in one shard, so the last shard is remembered.
    if (last_name_ == nullptr || !shard_name.is(Kind::Text) || shard_name.text != *last_name_) {
      last_ = &shard_at(checked_shard_name(file_, tensor, shard_name), tensor);
      last_name_ = &shard_name.text;
    }
    const auto found = last_->positions.find(tensor);
    if (found == last_->positions.end()) {
      // Transformers lists every key of a state dict, such as a module's extra state.
      if (last_->other_keys.contains(tensor)) return;
      file_.refuse_tensor(tensor, "the index puts it in ", quote(last_->name),
                          ", which has no such tensor. The two may be from different checkpoints.");
    }
    take(*last_, found->second);
  }

  /// Transformers loads all that the shards hold, and some published indexes rely on that.
  void add_unlisted(const Value& weight_map) {
    std::optional<std::unordered_set<std::string>> listed;
    std::unordered_map<std::string, const Shard*> homes;
    for (Shard* shard : order_) {
      for (size_t position = 0; position < shard->placed.size(); ++position) {
        if (shard->placed[position] != kNowhere) continue;
        const std::string& name = shard->index.entries[position].name;
        if (!listed) listed = keys_of(weight_map);
        if (listed->contains(name)) continue;
        if (const auto [home, is_new] = homes.emplace(name, shard); !is_new) {
          file_.refuse_tensor(name, "it is in both ", quote(home->second->name), " and ", quote(shard->name),
                              ", and the index does not say which counts.");
        }
        take(*shard, position);
      }
    }
  }

  /// The shard index only adds the keys that no shard has, because a shard's values have kept their types.
  void add_index_metadata(Value metadata) {
    for (const Format* format : formats_.rows) {
      const IndexedShards* rules = format->indexed_shards();
      const bool is_claimed = rules && rules->claim_index_metadata && rules->claim_index_metadata(metadata);
      if (is_claimed && order_.empty()) merged_.format = format;
    }
    check_ranks_are_whole(metadata.take("total_size").value_or(Value{}));
    const IndexedShards* rules = merged_.format ? merged_.format->indexed_shards() : nullptr;
    try {
      if (rules && rules->take_index_ties && metadata.is(Kind::Dict)) rules->take_index_ties(metadata, merged_.entries);
    } catch (const Error& error) {
      file_.refuse(error.what());
    }
    add_metadata(metadata);
  }

  Index finish() {
    if (merged_.format == nullptr) merged_.format = &formats_.usual;
    if (std::ranges::any_of(order_, [](const Shard* shard) { return !shard->others.children.empty(); })) {
      merged_.structure = join_structures();
    }
    return std::move(merged_);
  }

 private:
  struct Shard {
    std::string name;
    Index index;
    std::unordered_map<std::string, size_t> positions;
    /// The position that each of the shard's entries has in the merged index, or `kNowhere`.
    std::vector<size_t> placed;
    /// For each entry that is not an alias, the merged position of the first of its names.
    std::vector<size_t> moved_to;
    /// The pairs of the shard's dict that are plain values, nested values, or ties with no entry.
    Value others;
    std::unordered_set<std::string> other_keys;
    /// The entries that have their names from a place in `others`.
    std::vector<size_t> nested;
  };

  Index open(const std::string& name, const std::string& tensor) const {
    try {
      return open_shard_(formats_, file_.open_beside(name));
    } catch (const Error& error) {
      const int cause = error.system_error();
      if (cause == EMFILE)
        throw Error(Code::File, std::string(error.what()) + " Each shard takes one; raise `ulimit -n`.", cause);
      if (cause != ENOENT && cause != ENOTDIR && cause != ENAMETOOLONG) throw;
      const std::string advice = describe_complete_set(file_, name);
      file_.refuse_tensor(tensor, "its shard ", quote(name), " is missing. ",
                          advice.empty() ? "Try downloading it again." : advice);
    }
  }

  Shard& shard_at(const std::string& name, const std::string& tensor) {
    const auto [found, is_new] = shards_.try_emplace(name);
    Shard& shard = found->second;
    if (!is_new) return shard;
    shard.name = name;
    auto opened = opened_.extract(name);
    shard.index = opened ? std::move(opened.mapped()) : open(name, tensor);
    if (order_.empty()) {
      merged_.format = shard.index.format;
      merged_.version = shard.index.version;
    } else if (shard.index.format != merged_.format) {
      file_.refuse("its shard ", quote(order_[0]->name), " is ", merged_.format->name, ", but ", quote(name), " is ",
                   shard.index.format->name, ".");
    }
    order_.push_back(&shard);
    const std::vector<Entry>& entries = shard.index.entries;
    shard.positions.reserve(entries.size());
    for (size_t position = 0; position < entries.size(); ++position)
      shard.positions.emplace(entries[position].name, position);
    shard.placed.resize(entries.size(), kNowhere);
    set_others_aside(shard);
    shard.moved_to.resize(entries.size(), kNowhere);
    add_metadata(std::exchange(shard.index.metadata, {}));
    std::ranges::move(shard.index.file_checks, std::back_inserter(merged_.file_checks));
    return shard;
  }

  /// Unless it is told otherwise, each rank of PyTorch's `HuggingFaceStorageWriter` writes its pieces of tensors to the
  /// same files. Only the total, which other tools often get wrong, then shows that one rank's pieces are all there is.
  void check_ranks_are_whole(const Value& total_size) const {
    if (merged_.format != &formats_.usual || !merged_.metadata.find("DCP_SHARDING_INFO")) return;
    uint64_t size = 0;
    for (const Entry& entry : merged_.entries) size += entry.parts.empty() ? 0 : entry.parts[0].stored_size;
    if (total_size.as_uint().value_or(0) <= size) return;
    file_.refuse("its shards have ", size, " bytes of tensors, but ", *total_size.as_uint(),
                 " were saved. Several ranks ",
                 "may have written to the same files; save with save_distributed=True and enable_consolidation=True.");
  }

  void set_others_aside(Shard& shard) const {
    const std::optional<Value>& root = shard.index.structure;
    if (!root || root->is(Kind::Item) || is_flat(*root)) return;
    if (!root->is(Kind::Dict)) {
      file_.refuse("its shard ", quote(shard.name), " holds ", describe(root->kind), ", not a dict.");
    }
    const std::unordered_set<std::string> keys = keys_of(*root);
    shard.others = other_values(*root, shard.index.entries);
    shard.other_keys = keys_of(shard.others);
    for_each_position(shard.others, [&](int64_t position) {
      const std::string& name = shard.index.entries.at(static_cast<size_t>(position)).name;
      if (!keys.contains(name) || shard.other_keys.contains(name))
        shard.nested.push_back(static_cast<size_t>(position));
    });
  }

  /// The tensors that have a key of their own come first, and then the other values of each shard.
  Value join_structures() {
    std::vector<bool> is_nested(merged_.entries.size());
    uint32_t last_identity = 0;
    for (Shard* shard : order_) {
      renumber_references(shard->others, last_identity);
      for_each_position(shard->others, [&](int64_t& position) {
        const auto at = static_cast<size_t>(position);
        if (shard->placed[at] == kNowhere) {
          file_.refuse_tensor(shard->index.entries[at].name, "the index puts it in another shard, but ",
                              quote(shard->name), " has it among its nested or tied values.");
        }
        position = static_cast<int64_t>(shard->placed[at]);
      });
      for (const size_t position : shard->nested) is_nested[shard->placed[position]] = true;
    }
    Value root = Value::of(Kind::Dict);
    for (size_t at = 0; at < merged_.entries.size(); ++at) {
      const Entry& entry = merged_.entries[at];
      if (!is_nested[at]) root.append(entry.name, Value::from_item(entry.alias_of.value_or(at)));
    }
    for (Shard* shard : order_) std::ranges::move(shard->others.children, std::back_inserter(root.children));
    try {
      join_repeated_keys(root);
      check_references(root);
    } catch (const Error& error) {
      file_.refuse(error.what());
    }
    return root;
  }

  void take(Shard& shard, size_t position) {
    Entry& entry = merged_.entries.emplace_back(std::move(shard.index.entries[position]));
    shard.placed[position] = merged_.entries.size() - 1;
    size_t& first = shard.moved_to[entry.alias_of.value_or(position)];
    entry.alias_of = first == kNowhere ? std::nullopt : std::optional(first);
    if (first == kNowhere) first = merged_.entries.size() - 1;
  }

  void add_metadata(Value metadata) {
    for (size_t at = 0; metadata.is(Kind::Dict) && at < metadata.children.size(); at += 2) {
      const std::string& key = metadata.children[at].text;
      if (keys_.insert(key).second) merged_.metadata.append(key, std::move(metadata.children[at + 1]));
    }
  }

  const FormatTable& formats_;
  const File& file_;
  OpenShard open_shard_;
  std::unordered_map<std::string, Index> opened_;
  std::unordered_map<std::string, Shard> shards_;
  std::vector<Shard*> order_;
  Shard* last_ = nullptr;
  const std::string* last_name_ = nullptr;
  std::unordered_set<std::string> keys_;
  Index merged_;
};

}  // namespace

bool is_shard_index(const std::string& path) try {
  parse_index(*File::open(path));
  return true;
} catch (const Error&) {
  return false;
}

std::set<std::string> shards_listed_in(const std::string& path) try {
  const FilePtr file = File::open(path);
  const Value weight_map = *parse_index(*file).take("weight_map");
  std::set<std::string> shards;
  for (size_t at = 0; at < weight_map.children.size(); at += 2) {
    const Value& name = weight_map.children[at + 1];
    if (!shards.contains(name.text)) shards.insert(checked_shard_name(*file, weight_map.children[at].text, name));
  }
  return shards;
} catch (const Error&) {
  return {};
}

Index read_shard_index(const FormatTable& formats, const File& file, OpenShard open_shard) {
  Value root = parse_index(file);
  const Value weight_map = *root.take("weight_map");
  Merger merger(formats, file, open_shard);
  if (most_opened_at_once(file) > 1) merger.open_together(weight_map);
  for (size_t at = 0; at < weight_map.children.size(); at += 2) {
    merger.add_listed(weight_map.children[at].text, weight_map.children[at + 1]);
  }
  merger.add_unlisted(weight_map);
  merger.add_index_metadata(root.take("metadata").value_or(Value{}));
  return merger.finish();
}

}  // namespace tensorspan
