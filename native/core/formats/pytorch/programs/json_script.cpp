// TorchScript from PyTorch 1.0 to 1.2. Its model.json is protobuf's JSON, with a table of tensors and a tree of modules
// that refer to it. Protobuf spells an integer of 64 bits as text.
#include <algorithm>
#include <charconv>

#include "core/formats/pytorch/programs/json_fields.h"
#include "core/formats/pytorch/programs/programs.h"
#include "core/formats/pytorch/programs/weights.h"

namespace tensorspan::pytorch {
namespace {

constexpr std::pair<std::string_view, std::string_view> kCaffeTypes[] = {
    {"FLOAT", "float32"}, {"DOUBLE", "float64"}, {"FLOAT16", "float16"}, {"INT64", "int64"}, {"INT32", "int32"},
    {"INT16", "int16"},   {"INT8", "int8"},      {"UINT8", "uint8"},     {"BOOL", "bool"}};

int64_t spelled_integer(const Value& value, std::string_view key) {
  if (value.is(Value::Kind::Int)) return value.integer;
  int64_t integer = 0;
  const char* last = value.text.data() + value.text.size();
  const auto [end, error] = std::from_chars(value.text.data(), last, integer);
  if (error != std::errc{} || end != last) refuse_field(key, "made of integers");
  return integer;
}

int64_t spelled_field(const Value& dict, std::string_view key) {
  const Value* value = dict.find(key);
  return value == nullptr ? 0 : spelled_integer(*value, key);
}

Dims spelled_dims(const Value& dict, std::string_view key) {
  Dims dims;
  for (const Value& dim : list_of(dict, key)) dims.push_back(spelled_integer(dim, key));
  return dims;
}

bool is_true(const Value& dict, std::string_view key) { return dict.find(key) && dict.find(key)->integer != 0; }

DescribedTensor describe_caffe_tensor(const Value& tensor) {
  const std::string& name = field_of(tensor, "dataType", Value::Kind::Text).text;
  const auto* type = std::ranges::find_if(kCaffeTypes, [&](const auto& each) { return each.first == name; });
  if (type == std::end(kCaffeTypes) || is_true(tensor, "isQuantized")) {
    fail(Code::Unsupported, "it is TorchScript of PyTorch 1.2 or before, with a tensor that is quantized or of the ",
         "unknown type ", quote(name), ".");
  }
  return {.member = field_of(field_of(tensor, "data", Value::Kind::Dict), "key", Value::Kind::Text).text,
          .dtype = type->second,
          .shape = spelled_dims(tensor, "dims"),
          .strides = spelled_dims(tensor, "strides"),
          .offset = spelled_field(tensor, "offset"),
          .device = tensor.find("device") ? tensor.find("device")->text : "cpu"};
}

class JsonScriptReader {
 public:
  JsonScriptReader(const zip::Archive& archive, const std::string& folder) : graph_(archive, folder) {}

  Index read() {
    const Value model = graph_.read_json("model.json");
    const Value* root = model.find("mainModule");
    if (root == nullptr) fail(Code::Format, "it is a zip archive whose model.json is not that of TorchScript.");
    for (const Value& tensor : list_of(model, "tensors")) {
      table_.push_back(graph_.add_tensor(describe_caffe_tensor(tensor)));
      tensors_.constants.push_back(graph_.add_text("CONSTANTS.c" + std::to_string(table_.size() - 1)));
      tensors_.constants.push_back(table_.back());
    }
    if (graph_.members().find("attributes.pkl") != nullptr)
      attributes_ = graph_.add_pickle("attributes.pkl", [](const std::string& key) { return key; });
    visit(*root, "");
    return read_weights(graph_, std::move(tensors_), "a TorchScript program");
  }

 private:
  void visit(const Value& module, const std::string& prefix) {
    graph_.charge(prefix.size());
    const auto name_of = [&](const Value& member) { return prefix + field_of(member, "name", Value::Kind::Text).text; };
    for (const bool is_buffer : {false, true}) {
      for (const Value& parameter : list_of(module, "parameters")) {
        if (is_true(parameter, "isBuffer") == is_buffer) add(name_of(parameter), spelled_field(parameter, "tensorId"));
      }
    }
    // From PyTorch 1.1 on, a buffer is an attribute whose type is that of tensors.
    for (const Value& attribute : list_of(module, "attributes")) {
      if (field_of(attribute, "type", Value::Kind::Text).text != "Tensor") continue;
      // A module that has a `__getstate__` has no attributes in the pickle.
      if (const int64_t id = spelled_field(attribute, "id"); id >= 0) add(name_of(attribute), tensor_in_attribute(id));
    }
    for (const Value& child : list_of(module, "submodules")) visit(child, name_of(child) + ".");
  }

  /// The attribute is a call with the tensor's position in the table, or in 1.1 an object with that as its state.
  int64_t tensor_in_attribute(int64_t id) const {
    const std::vector<Graph::Ref>& values = graph_[attributes_].children;
    const Graph::Ref call = id < std::ssize(values) ? values[static_cast<size_t>(id)] : Pickle::kAbsent;
    if (!graph_[call].is(Pickle::Kind::Object)) return -1;
    const std::span<const Graph::Ref> args = graph_.pickle().args_of(call);
    const Pickle::Node& position = graph_[args.empty() ? graph_[call].children[Pickle::kState] : args[0]];
    return position.is(Pickle::Kind::Int) ? position.integer : -1;
  }

  void add(std::string name, int64_t position) {
    if (position < 0 || position >= std::ssize(table_))
      fail(Code::Format, "its table of tensors does not have ", quote(name), ".");
    tensors_.weights.push_back(graph_.add_text(std::move(name)));
    tensors_.weights.push_back(table_[static_cast<size_t>(position)]);
  }

  Graph graph_;
  std::vector<Graph::Ref> table_;
  Graph::Ref attributes_ = Pickle::kAbsent;
  NamedTensors tensors_;
};

}  // namespace

Index read_json_script(const zip::Archive& archive, const std::string& folder) {
  return JsonScriptReader(archive, folder).read();
}

}  // namespace tensorspan::pytorch
