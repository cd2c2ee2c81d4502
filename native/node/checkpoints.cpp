#include <future>
#include <memory_resource>
#include <set>
#include <unordered_map>
#include <utility>

#include "core/checkpoint/name_table.h"
#include "core/checkpoint/read/access.h"
#include "core/checkpoint/read/open.h"
#include "core/checkpoint/read/placement.h"
#include "core/checkpoint/read/plain_mapper.h"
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
#include "node/suppliers.h"

namespace tensorspan {
namespace {

using Kind = Value::Kind;
using IndexBox = Box<const Index>;

/// Freeing a larger index takes milliseconds, for which a result need not wait.
constexpr size_t kMostFreedAtOnce = 10000;

/// Every index in a box is one of these.
struct OpenIndex : Index {
  explicit OpenIndex(Index index) : Index(std::move(index)) {}
  /// The environment's thread makes this at the first search.
  mutable std::optional<NameTable<Entry>> names;
};

/// An open waits for the latest close on a thread. Together they take longer than in turn, fighting over malloc's lock.
struct LatestClose {
  explicit LatestClose(napi_env) {}
  std::shared_future<void> done;
};

Value header_of(const Index& index, MetadataOut& metadata) {
  std::set<std::string_view> distinct;
  for (const Entry& entry : index.entries) {
    distinct.insert(entry.device.empty() ? std::string_view("cpu") : entry.device);
  }
  Value devices = Value::of(Kind::List);
  for (const std::string_view device : distinct) devices.children.push_back(Value::from_text(std::string(device)));
  Value header = Value::of(Kind::Dict);
  header.append("format", Value::from_text(std::string(index.format->name)));
  header.append("version", index.version.empty() ? Value{} : Value::from_text(index.version));
  header.append("devices", std::move(devices));
  header.append("metadata", std::move(metadata.values));
  header.append("types", std::move(metadata.types));
  return header;
}

napi_value open_index(const Napi::CallbackInfo& info) {
  const FilePtr file = info[0].IsString() ? nullptr : take_supplied_file(info[0]);
  const std::string path = file ? "" : info[0].As<Napi::String>().Utf8Value();
  const bool with_contents = info[1].ToBoolean();
  return start_reading_job(info.Env(), file && file->access() == File::Access::Distant,
                           [=, closed = state<LatestClose>(info.Env()).done](Task&) -> Finish {
                             if (closed.valid()) closed.wait();
                             const auto index = std::make_shared<const OpenIndex>(
                                 file ? open_checkpoint(formats(), file) : open_checkpoint(formats(), path));
                             static const Value kNone;
                             const auto metadata =
                                 std::make_shared<MetadataOut>(with_contents ? index->metadata : kNone);
                             Portions names(Kind::List, with_contents ? index->entries.size() : 0,
                                            [&](size_t at) { return Value::from_text(index->entries[at].name); });
                             return [index, metadata, header = Portions(header_of(*index, *metadata)),
                                     names = std::move(names)](Napi::Env env) {
                               auto result = Napi::Object::New(env);
                               result.Set("header", header.deliver(env));
                               result.Set("names", names.deliver(env));
                               result.Set("lists", metadata->deliver_lists(env));
                               result.Set("index", IndexBox::make(env, index));
                               return result;
                             };
                           });
}

/// Reads the entries at `positions` into `out`, and gives the slot of each.
std::vector<size_t> read_into(ItemsOut& out, const Index& index, std::span<const size_t> positions,
                              const ReadOptions& options, const Placement& placement, Task& task) {
  std::vector<size_t> slots(positions.size());
  std::vector<size_t> unread;
  std::vector<size_t*> unread_slots;
  PlainMapper mapper(options, task);
  const bool is_host = placement.is_host();
  for (size_t at = 0; at < positions.size(); ++at) {
    if (auto tensor = is_host ? mapper.map(index.entries[positions[at]]) : std::nullopt) {
      slots[at] = out.add(std::move(*tensor));
    } else {
      unread.push_back(positions[at]);
      unread_slots.push_back(&slots[at]);
    }
  }
  std::vector<Item> items = read_placed(index, unread, placement, options, task);
  for (size_t at = 0; at < items.size(); ++at) *unread_slots[at] = out.add(std::move(items[at]));
  return slots;
}

/// Reads the entries that `root` refers to. Tied names give one item, here and below.
void read_nested(ItemsOut& out, const Index& index, Value root, const ReadOptions& options, const Placement& placement,
                 Task& task) {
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
  const std::vector<size_t> slots = read_into(out, index, positions, options, placement, task);
  for_each_position(root, [&](int64_t& item) { item = static_cast<int64_t>(slots[static_cast<size_t>(item)]); });
  out.set_value(Portions(std::move(root)));
}

/// Reads a dict of all the names.
void read_flat(ItemsOut& out, const Index& index, const ReadOptions& options, const Placement& placement, Task& task) {
  std::vector<size_t> positions;
  // For each entry, where it or its original is in `positions`.
  std::vector<size_t> places;
  for (const Entry& entry : index.entries) {
    if (!entry.alias_of) positions.push_back(places.size());
    places.push_back(entry.alias_of ? places.at(*entry.alias_of) : positions.size() - 1);
  }
  const std::vector<size_t> slots = read_into(out, index, positions, options, placement, task);
  out.set_value(Portions(Kind::Dict, 2 * places.size(), [&](size_t at) {
    return at % 2 == 0 ? Value::from_text(index.entries[at / 2].name) : Value::from_item(slots[places[at / 2]]);
  }));
}

/// With no `root`, it reads a dict of all the names.
Finish read_value(IndexBox::Content index, std::optional<Value> root, const ReadOptions& options, const Packed& devices,
                  Task& task) {
  const auto out = std::make_shared<ItemsOut>();
  const Placement placement(devices.parse());
  root ? read_nested(*out, *index, std::move(*root), options, placement, task)
       : read_flat(*out, *index, options, placement, task);
  if (index->entries.size() > kMostFreedAtOnce) free_after_job(std::move(index));
  return [out](Napi::Env env) { return out->deliver(env); };
}

/// `mode` is a `ReadMode` of src/native/checkpoint.ts.
ReadOptions to_options(const Index& index, Napi::Value verify, Napi::Value mode) {
  const std::string name = mode.As<Napi::String>();
  // JavaScript fetches deferred tensors on its own thread, which cannot wait for itself.
  if (name == "deferred" && is_distant(index)) return {.verify = verify.ToBoolean()};
  if (name == "deferred") return {.verify = verify.ToBoolean(), .raw = RawAccess::Defer};
  return {.verify = verify.ToBoolean(),
          .raw = name == "mapped" ? RawAccess::Map : RawAccess::Read,
          .memory = name == "shared" ? ReadMemory::Shared : ReadMemory::Snapshot};
}

napi_value read_some(const Napi::CallbackInfo& info) {
  const Index& index = *IndexBox::open(info[0]);
  return start_reading_job(
      info.Env(), is_distant(index),
      [held = IndexBox::open(info[0]), wanted = Packed(info[1]), options = to_options(index, info[2], info[3]),
       placement = Packed(info[4])](Task& task) mutable {
        std::optional<Value> root = wanted.parse();
        if (root->is(Kind::Null)) root.reset();
        return read_value(std::move(held), std::move(root), options, placement, task);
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
  const Index& index = *IndexBox::open(info[0]);
  const ReadOptions options = to_options(index, info[1], info[2]);
  if (options.raw != RawAccess::Map) collect_before_large_load(info.Env(), index);
  return start_reading_job(
      info.Env(), is_distant(index),
      [held = std::move(IndexBox::open(info[0])), options, placement = Packed(info[3])](Task& task) mutable {
        std::optional<Value> root = held->structure;
        return read_value(std::move(held), std::move(root), options, placement, task);
      });
}

napi_value verify(const Napi::CallbackInfo& info) {
  const IndexBox::Content& index = IndexBox::open(info[0]);
  return start_reading_job(info.Env(), is_distant(*index), [index](Task& task) -> Finish {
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
  const auto done = std::make_shared<std::promise<void>>();
  state<LatestClose>(info.Env()).done = done->get_future();
  return start_job(info.Env(), [done, held = std::move(IndexBox::open(info[0]))](Task&) mutable -> Finish {
    held.reset();
    done->set_value();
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
