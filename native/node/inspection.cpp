#include "core/checkpoint/read/access.h"
#include "core/checkpoint/read/read.h"
#include "core/compute/statistics.h"
#include "core/file/unread.h"
#include "core/value/references.h"
#include "core/value/wire.h"
#include "node/binding.h"
#include "node/box.h"
#include "node/concepts.h"
#include "node/items.h"
#include "node/jobs.h"
#include "node/tensor_arguments.h"

namespace tensorspan {
namespace {

using Kind = Value::Kind;
using IndexBox = Box<const Index>;

napi_value outline(const Napi::CallbackInfo& info) {
  const Index& index = *IndexBox::open(info[0]);
  Value refusals = Value::of(Kind::List);
  for (const Entry& entry : index.entries) {
    refusals.children.push_back(entry.refusal.empty() ? Value{} : Value::from_text(entry.refusal));
  }
  auto result = Napi::Object::New(info.Env());
  result.Set("refusals", to_buffer(info.Env(), to_wire(refusals)));
  if (!index.structure) return result;
  // The command shows a shared value at each place if it is small, and names its tensors at each.
  constexpr size_t kSmallBytes = 64 * sizeof(Value);
  Value structure = *index.structure;
  copy_references(structure, [](const SharedContents& contents, bool) {
    return contents.has_items || contents.bytes <= kSmallBytes;
  });
  result.Set("structure", to_buffer(info.Env(), to_wire(structure)));
  return result;
}

Value measure(const Index& index, size_t position, Task& task) {
  Value dict = Value::of(Kind::Dict);
  try {
    Task reading;
    reading.parent = &task;
    // The kernels' threads fetch a deferred tensor, and cannot wait for a distant file.
    const RawAccess raw = is_distant(index) ? RawAccess::Read : RawAccess::Defer;
    const std::vector<Item> items = read_items(index, {&position, 1}, {.raw = raw}, reading);
    const Statistics statistics = statistics_of(items[0], task);
    dict.append("min", statistics.min);
    dict.append("max", statistics.max);
    dict.append("mean", statistics.mean);
    dict.append("finite", Value::from_uint(statistics.finite));
    dict.append("nan", Value::from_uint(statistics.nan));
    dict.append("infinite", Value::from_uint(statistics.infinite));
    Value histogram = Value::of(Kind::List);
    for (const uint64_t count : statistics.histogram) histogram.children.push_back(Value::from_uint(count));
    dict.append("histogram", std::move(histogram));
  } catch (const Error& error) {
    if (error.code() == Code::Aborted) throw;
    dict.append("code", Value::from_text(code_name(error.code())));
    dict.append("message", Value::from_text(error.what()));
  }
  return dict;
}

napi_value statistics(const Napi::CallbackInfo& info) {
  const IndexBox::Content& index = IndexBox::open(info[0]);
  return start_reading_job(info.Env(), is_distant(*index), [index, wanted = Packed(info[1])](Task& task) -> Finish {
    const std::vector<Value> pairs = wanted.parse().children;
    for (size_t at = 1; at < pairs.size(); at += 2) task.total_bytes += pairs[at].as_uint().value_or(0);
    Value results = Value::of(Kind::List);
    for (size_t at = 1; at < pairs.size(); at += 2) {
      const uint64_t done = task.done_bytes + pairs[at].as_uint().value_or(0);
      results.children.push_back(measure(*index, static_cast<size_t>(pairs[at - 1].integer), task));
      task.done_bytes = done;
    }
    return [wire = to_wire(results)](Napi::Env env) { return to_buffer(env, wire); };
  });
}

}  // namespace

void register_inspection(Napi::Env, Napi::Object exports) {
  define(exports, "indexOutline", outline);
  define(exports, "indexStatistics", statistics);
  define(exports, "tensorFetch",
         [](const Napi::CallbackInfo& info) { return add_tensor(info.Env(), fetch(to_tensor(info[0]))); });
}

}  // namespace tensorspan
