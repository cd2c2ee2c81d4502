#include <memory_resource>
#include <set>
#include <unordered_map>
#include <utility>

#include "core/checkpoint/name_table.h"
#include "core/checkpoint/read/open.h"
#include "core/checkpoint/read/placement.h"
#include "core/checkpoint/rules.h"
#include "core/formats/table.h"
#include "core/memory/stats.h"
#include "core/value/wire.h"
#include "node/box.h"
#include "node/collector.h"
#include "node/concepts.h"
#include "node/items.h"
#include "node/jobs.h"
#include "node/metadata.h"
#include "node/state.h"

namespace tensorspan {
namespace {

using Kind = Value::Kind;
using IndexBox = Box<const Index>;

/// Every index in a box is one of these.
struct OpenIndex : Index {
  explicit OpenIndex(Index index) : Index(std::move(index)) {}
  /// The environment's thread makes this at the first search.
  mutable std::optional<NameTable<Entry>> names;
};

Value header_of(const Index& index, bool with_contents, MetadataOut& metadata) {
  std::set<std::string_view> distinct;
  Value names = Value::of(Kind::List);
  if (with_contents) names.children.reserve(index.entries.size());
  for (const Entry& entry : index.entries) {
    distinct.insert(entry.device.empty() ? std::string_view("cpu") : entry.device);
    if (with_contents) names.children.push_back(Value::from_text(entry.name));
  }
  Value devices = Value::of(Kind::List);
  for (const std::string_view device : distinct) devices.children.push_back(Value::from_text(std::string(device)));
  Value header = Value::of(Kind::Dict);
  header.append("format", Value::from_text(std::string(index.format->name)));
  header.append("version", index.version.empty() ? Value{} : Value::from_text(index.version));
  header.append("devices", std::move(devices));
  header.append("names", std::move(names));
  header.append("metadata", std::move(metadata.values));
  header.append("types", std::move(metadata.types));
  return header;
}

napi_value open_index(const Napi::CallbackInfo& info) {
  const std::string path = info[0].As<Napi::String>();
  const bool with_contents = info[1].ToBoolean();
  return start_job(info.Env(), [=](Task&) -> Finish {
    const auto index = std::make_shared<const OpenIndex>(open_checkpoint(formats(), path));
    static const Value kNone;
    const auto metadata = std::make_shared<MetadataOut>(with_contents ? index->metadata : kNone);
    return [index, metadata, header = Portions(header_of(*index, with_contents, *metadata))](Napi::Env env) {
      auto result = Napi::Object::New(env);
      result.Set("header", header.deliver(env));
      result.Set("lists", metadata->deliver_lists(env));
      result.Set("index", IndexBox::make(env, index));
      return result;
    };
  });
}

/// Reads the entries that `root` refers to. Tied names give one item.
Finish read_value(const Index& index, Value root, const ReadOptions& options, const Packed& placement, Task& task) {
  std::vector<size_t> positions;
  std::pmr::monotonic_buffer_resource nodes;
  std::pmr::unordered_map<size_t, int64_t> seen(root.children.size(), &nodes);
  for_each_position(root, [&](int64_t& item) {
    auto position = static_cast<size_t>(item);
    position = index.entries.at(position).alias_of.value_or(position);
    const auto [known, is_new] = seen.try_emplace(position, std::ssize(positions));
    if (is_new) positions.push_back(position);
    item = known->second;
  });
  std::vector<Item> items = read_placed(index, positions, Placement(placement.parse()), options, task);
  const auto out = std::make_shared<ItemsOut>(std::move(root), std::move(items));
  return [out](Napi::Env env) { return out->deliver(env); };
}

/// `mode` is a `ReadMode` of src/native/checkpoint.ts.
ReadOptions to_options(Napi::Value verify, Napi::Value mode) {
  const std::string name = mode.As<Napi::String>();
  if (name == "deferred") return {.verify = verify.ToBoolean(), .raw = RawAccess::Defer};
  return {.verify = verify.ToBoolean(),
          .raw = name == "mapped" ? RawAccess::Map : RawAccess::Read,
          .memory = name == "shared" ? ReadMemory::Shared : ReadMemory::Snapshot};
}

napi_value read_some(const Napi::CallbackInfo& info) {
  return start_job(info.Env(), [held = IndexBox::open(info[0]), wanted = Packed(info[1]),
                                options = to_options(info[2], info[3]),
                                placement = Packed(info[4])](Task& task) mutable {
    const auto index = std::move(held);
    Value root = wanted.parse();
    return read_value(*index, root.is(Kind::Null) ? dict_of_names(*index) : std::move(root), options, placement, task);
  });
}

/// An earlier load may be garbage by now. A full collection costs less than a large load's fresh pages, and spares the
/// process having both in memory.
void collect_before_large_load(Napi::Env env, const Index& index) {
  constexpr uint64_t kLargeLoad = uint64_t{256} << 20;
  if (live_bytes() < kLargeLoad / 2) return;
  uint64_t size = 0;
  for (const Entry& entry : index.entries) {
    for (const StoredPart& part : entry.parts) size += part.stored_size;
  }
  if (size >= kLargeLoad) state<Collector>(env).collect_now();
}

napi_value read_all(const Napi::CallbackInfo& info) {
  const ReadOptions options = to_options(info[1], info[2]);
  if (options.raw != RawAccess::Map) collect_before_large_load(info.Env(), *IndexBox::open(info[0]));
  return start_job(info.Env(), [held = std::move(IndexBox::open(info[0])), options,
                                placement = Packed(info[3])](Task& task) mutable {
    // A large index takes a while to destroy, which is better done on this thread.
    const auto index = std::move(held);
    return read_value(*index, structure_of(*index), options, placement, task);
  });
}

napi_value verify(const Napi::CallbackInfo& info) {
  return start_job(info.Env(), [index = IndexBox::open(info[0])](Task& task) -> Finish {
    return [verified = verify_checkpoint(*index, task)](Napi::Env env) {
      auto result = Napi::Object::New(env);
      result.Set("checked", static_cast<double>(verified.checked));
      result.Set("unchecked", static_cast<double>(verified.unchecked));
      return result;
    };
  });
}

napi_value find_name(const Napi::CallbackInfo& info) {
  const auto& index = static_cast<const OpenIndex&>(*IndexBox::open(info[0]));
  if (!index.names) index.names.emplace(index.entries);
  const std::optional<size_t> position = index.names->find(info[1].As<Napi::String>().Utf8Value());
  return from_integer(info.Env(), position ? static_cast<int64_t>(*position) : -1);
}

napi_value close_on_thread(const Napi::CallbackInfo& info) {
  return start_job(info.Env(), [held = std::move(IndexBox::open(info[0]))](Task&) mutable -> Finish {
    held.reset();
    return [](Napi::Env env) -> napi_value { return env.Undefined(); };
  });
}

napi_value describe_one(const Napi::CallbackInfo& info) {
  const auto position = static_cast<size_t>(to_integer(info[1]));
  return to_buffer(info.Env(), to_wire(describe_entry(*IndexBox::open(info[0]), position)));
}

}  // namespace

void register_checkpoints(Napi::Env, Napi::Object exports) {
  define(exports, "indexOpen", open_index);
  define(exports, "indexFind", find_name);
  define(exports, "indexCloseOnThread", close_on_thread);
  define(exports, "indexDescribe", describe_one);
  define(exports, "indexRead", read_some);
  define(exports, "indexReadAll", read_all);
  define(exports, "indexVerify", verify);
  define(exports, "indexClose", [](const Napi::CallbackInfo& info) { IndexBox::open(info[0]).reset(); });
}

}  // namespace tensorspan
