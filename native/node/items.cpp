#include "node/items.h"

#include "core/checkpoint/rules.h"
#include "core/item/densify.h"
#include "core/quant/quant.h"
#include "core/value/wire.h"
#include "node/binding.h"
#include "node/box.h"
#include "node/concepts.h"
#include "node/tensor_arguments.h"
#include "node/tensor_table.h"

namespace tensorspan {
namespace {

using Kind = Value::Kind;
using TensorsBox = Box<std::deque<Tensor>>;

/// A description is a list of these, and then a role, a type and a tensor for each part.
enum Field : size_t { kSlot, kLayout, kDType, kShape, kAttributes, kParts };

Value describe_item(const Item& item, size_t slot) {
  Value shape = Value::of(Kind::List);
  for (const int64_t dim : item.shape) shape.children.push_back(Value::from_int(dim));
  Value fields = Value::of(Kind::List, {Value::from_uint(slot), Value::from_text(item.layout),
                                        Value::from_text(item.dtype), std::move(shape), item.attributes});
  for (const Item::Part& part : item.parts) {
    fields.children.push_back(Value::from_text(part.role));
    fields.children.push_back(Value::from_text(part.type));
    fields.children.push_back(Value::from_uint(slot++));
  }
  return fields;
}

/// The one item of a call's arguments, with `action` before any message fragment that `work` throws.
template <typename Work>
auto on_item(const Napi::CallbackInfo& info, const char* action, Work&& work) {
  const Item item = ItemsIn(info[0], info[1]).build_one();
  try {
    return work(item);
  } catch (const Error& error) {
    if (error.code() != Code::Shape && error.code() != Code::DType) throw;
    fail(error.code(), "Cannot ", action, " this ", quote(item.layout), " tensor: ", error.what());
  }
}

Tensor densify_on_host(const Item& item) {
  for (const Item::Part& part : item.parts) {
    if (part.tensor.device() != kHost) fail_on_device(part.tensor.device());
  }
  return densify(item);
}

napi_value take_loaded(const Napi::CallbackInfo& info) {
  std::deque<Tensor>& left = *TensorsBox::open(info[0]);
  const int64_t count = to_integer(info[1]);
  if (count > std::ssize(left)) fail(Code::InvalidArgument, "The load has only ", left.size(), " more tensors.");
  TensorTable& table = tensors(info.Env());
  TensorId last = 0;
  for (int64_t taken = 0; taken < count; ++taken, left.pop_front()) last = table.add(std::move(left.front()));
  return from_integer(info.Env(), last + 1 - count);
}

void drop_loaded(const Napi::CallbackInfo& info) {
  std::deque<Tensor>& left = *TensorsBox::open(info[0]);
  for (int64_t count = to_integer(info[1]); count > 0 && !left.empty(); --count) left.pop_front();
}

}  // namespace

Packed::Packed(Napi::Value buffer) {
  const std::span<const std::byte> bytes = to_bytes(buffer);
  bytes_.assign(bytes.begin(), bytes.end());
}

Value Packed::parse() const { return from_wire(bytes_); }

napi_value to_buffer(Napi::Env env, const std::string& wire) {
  return Napi::Buffer<char>::Copy(env, wire.data(), wire.size());
}

ItemsIn::ItemsIn(Napi::Value ids, Napi::Value descriptions) : descriptions_(descriptions) {
  if (!ids.IsTypedArray() || ids.As<Napi::TypedArray>().TypedArrayType() != napi_float64_array) {
    fail(Code::InvalidArgument, "Expected a Float64Array.");
  }
  const auto array = ids.As<Napi::Float64Array>();
  TensorTable& table = tensors(ids.Env());
  slots_.reserve(array.ElementLength());
  for (const double id : std::span(array.Data(), array.ElementLength())) {
    slots_.push_back(id == 0 ? CompactItem(Item{}) : CompactItem(table.get(static_cast<TensorId>(id))));
  }
}

std::span<const CompactItem> ItemsIn::build() {
  Value described = descriptions_.parse();
  const auto count = static_cast<size_t>(described.children.at(0).integer);
  for (Value& description : std::span(described.children).subspan(1)) {
    std::vector<Value>& fields = description.children;
    Item item;
    item.layout = fields.at(kLayout).text;
    item.dtype = fields.at(kDType).text;
    for (const Value& dim : fields.at(kShape).children) item.shape.push_back(dim.integer);
    item.attributes = std::move(fields.at(kAttributes));
    for (size_t at = kParts; at + 2 < fields.size(); at += 3) {
      const Tensor part = slots_.at(count + static_cast<size_t>(fields[at + 2].integer)).expand().parts.at(0).tensor;
      item.parts.push_back({fields[at].text, part, fields[at + 1].text});
    }
    slots_.at(static_cast<size_t>(fields.at(kSlot).integer)) = CompactItem(std::move(item));
  }
  return std::span(slots_).first(std::min(count, slots_.size()));
}

Item ItemsIn::build_one() {
  build();
  return slots_.at(0).expand();
}

size_t ItemsOut::add(Tensor tensor) {
  tensors_.push_back(std::move(tensor));
  return tensors_.size() - 1;
}

size_t ItemsOut::add(Item item) {
  if (item.parts.empty()) fail(Code::Unsupported, "Cannot load a ", quote(item.layout), " object that has no data.");
  const size_t slot = tensors_.size();
  if (!item.is_plain() || !item.attributes.children.empty()) described_.children.push_back(describe_item(item, slot));
  for (Item::Part& part : item.parts) tensors_.push_back(std::move(part.tensor));
  return slot;
}

void ItemsOut::set_value(Portions value) {
  value_ = std::move(value);
  descriptions_.emplace(std::move(described_));
}

napi_value ItemsOut::deliver(Napi::Env env) {
  auto result = Napi::Object::New(env);
  result.Set("value", value_->deliver(env));
  result.Set("descriptions", descriptions_->deliver(env));
  result.Set("count", static_cast<double>(tensors_.size()));
  result.Set("tensors", TensorsBox::make(env, std::make_shared<std::deque<Tensor>>(std::move(tensors_))));
  return result;
}

void register_items(Napi::Env, Napi::Object exports) {
  define(exports, "loadedTake", take_loaded);
  define(exports, "loadedDrop", drop_loaded);
  define(exports, "itemCheck", [](const Napi::CallbackInfo& info) { on_item(info, "make", check_item); });
  define(exports, "itemToDense", [](const Napi::CallbackInfo& info) {
    return add_tensor(info.Env(), on_item(info, "expand", densify_on_host));
  });
}

}  // namespace tensorspan
