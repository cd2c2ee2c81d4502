// The .pt2 files of torch.export. Up to PyTorch 2.8 the state dict and the constants are each a file of torch.save
// inside the archive. Later each storage is a member, and JSON describes the tensors.
#include <algorithm>

#include "core/formats/pytorch/programs/json_fields.h"
#include "core/formats/pytorch/programs/programs.h"
#include "core/formats/pytorch/programs/weights.h"

namespace tensorspan::pytorch {
namespace {

constexpr std::string_view kExported = "a program of torch.export";
constexpr int64_t kStridedLayout = 7;

/// `ScalarType` of the export schema, whose numbers are not those of PyTorch's core.
constexpr std::pair<int64_t, std::string_view> kSchemaTypes[] = {{1, "uint8"},
                                                                 {2, "int8"},
                                                                 {3, "int16"},
                                                                 {4, "int32"},
                                                                 {5, "int64"},
                                                                 {6, "float16"},
                                                                 {7, "float32"},
                                                                 {8, "float64"},
                                                                 {9, "complex32"},
                                                                 {10, "complex64"},
                                                                 {11, "complex128"},
                                                                 {12, "bool"},
                                                                 {13, "bfloat16"},
                                                                 {28, "uint16"},
                                                                 {29, "float8_e4m3fn"},
                                                                 {30, "float8_e5m2"},
                                                                 {31, "float8_e4m3fnuz"},
                                                                 {32, "float8_e5m2fnuz"},
                                                                 {33, "float8_e8m0fnu"},
                                                                 {34, "uint32"},
                                                                 {35, "uint64"}};

Dims symbolic_dims(const Value& tensor, std::string_view key) {
  Dims dims;
  for (const Value& dim : field_of(tensor, key, Value::Kind::List).children)
    dims.push_back(field_of(dim, "as_int", Value::Kind::Int).integer);
  return dims;
}

DescribedTensor describe_payload(const std::string& name, const Value& tensor, std::string member) {
  const int64_t number = field_of(tensor, "dtype", Value::Kind::Int).integer;
  const int64_t layout = field_of(tensor, "layout", Value::Kind::Int).integer;
  const auto* type = std::ranges::find_if(kSchemaTypes, [&](const auto& each) { return each.first == number; });
  if (type == std::end(kSchemaTypes) || layout != kStridedLayout) {
    fail(Code::Unsupported, "its tensor ", quote(name), " has torch.export's dtype ", number, " and layout ", layout,
         ", which tensorspan does not know.");
  }
  const Value& device = field_of(tensor, "device", Value::Kind::Dict);
  const Value* ordinal = device.find("index");
  return {.member = std::move(member),
          .dtype = type->second,
          .shape = symbolic_dims(tensor, "sizes"),
          .strides = symbolic_dims(tensor, "strides"),
          .offset = field_of(field_of(tensor, "storage_offset", Value::Kind::Dict), "as_int", Value::Kind::Int).integer,
          .device = field_of(device, "type", Value::Kind::Text).text +
                    (ordinal && ordinal->is(Value::Kind::Int) ? ":" + std::to_string(ordinal->integer) : "")};
}

/// The names and tensors that a member of JSON describes. Their data lies in `folder`.
std::vector<Graph::Ref> described_pairs(Graph& graph, const std::string& folder, const std::string& name) {
  const Value root = graph.read_json(name);
  const std::vector<Value>& payloads = field_of(root, "config", Value::Kind::Dict).children;
  std::vector<Graph::Ref> pairs;
  for (size_t at = 0; at < payloads.size(); at += 2) {
    const Value& payload = payloads[at + 1];
    const std::string& file = field_of(payload, "path_name", Value::Kind::Text).text;
    pairs.push_back(graph.add_text(payloads[at].text));
    if (field_of(payload, "use_pickle", Value::Kind::Bool).integer == 0) {
      const Value& tensor = field_of(payload, "tensor_meta", Value::Kind::Dict);
      pairs.push_back(graph.add_tensor(describe_payload(payloads[at].text, tensor, folder + file)));
    } else if (file.starts_with("opaque_obj_")) {
      // Such an object is a plain pickle, which has no storages.
      pairs.pop_back();
    } else {
      pairs.push_back(graph.add_saved(folder + file));
    }
  }
  return pairs;
}

/// The keys and values of the dict that `torch.save` has written to a member, which may be empty.
std::vector<Graph::Ref> saved_pairs(Graph& graph, const std::string& name) {
  if (graph.members().get(name).size == 0) return {};
  const Pickle::Node& root = graph[graph.add_saved(name)];
  if (root.is(Pickle::Kind::Dict)) return root.children;
  if (!root.is(Pickle::Kind::Object)) fail(Code::Format, "its member ", quote(name), " does not hold a dict.");
  return graph[root.children[Pickle::kEntries]].children;
}

/// `kind` is "weights" or "constants".
std::vector<Graph::Ref> model_pairs(Graph& graph, const std::string& model, const std::string& kind) {
  const std::string folder = "data/" + kind + "/";
  if (graph.members().find(folder + model + ".pt") != nullptr) return saved_pairs(graph, folder + model + ".pt");
  return described_pairs(graph, folder, folder + model + "_" + kind + "_config.json");
}

}  // namespace

Index read_exported(const zip::Archive& archive, const std::string& folder) {
  Graph graph(archive, folder);
  if (const std::string version = graph.members().read_word("archive_version"); version != "0")
    fail(Code::Format, "it is a .pt2 archive of version ", quote(version), ", and tensorspan reads version 0.");
  std::vector<std::string> models;
  bool is_compiled = false;
  for (const std::string_view name : graph.members().names()) {
    constexpr std::string_view kStart = "models/", kEnd = ".json";
    if (name.starts_with(kStart) && name.ends_with(kEnd))
      models.emplace_back(name.substr(kStart.size(), name.size() - kStart.size() - kEnd.size()));
    is_compiled |= name.starts_with("data/aotinductor/") || name.starts_with("data/executorch/");
  }
  if (models.empty() && is_compiled) {
    fail(Code::Format, "it is a .pt2 archive with only a model that AOTInductor or ExecuTorch has compiled, whose ",
         "weights tensorspan does not read. Save the exported program with torch.export.save.");
  }
  NamedTensors tensors;
  for (const std::string& model : models) {
    NamedTensors own{model_pairs(graph, model, "weights"), model_pairs(graph, model, "constants")};
    if (models.size() == 1) return read_weights(graph, std::move(own), kExported);
    tensors.weights.push_back(graph.add_text(model));
    tensors.weights.push_back(graph.add_container(Pickle::Kind::Dict, std::move(own.weights)));
    for (size_t at = 0; at < own.constants.size(); at += 2) {
      tensors.constants.push_back(graph.add_text(model + "." + std::string(graph[own.constants[at]].text)));
      tensors.constants.push_back(own.constants[at + 1]);
    }
  }
  return read_weights(graph, std::move(tensors), kExported);
}

Index read_flat_exported(const zip::Archive& archive, const std::string& folder) {
  Graph graph(archive, folder);
  // PyTorch 2.1 and 2.2 gave these members the wrong extension, and 2.1 has no constants.
  const std::string extension = graph.members().find("serialized_state_dict.json") ? ".json" : ".pt";
  NamedTensors tensors{saved_pairs(graph, "serialized_state_dict" + extension), {}};
  if (const std::string name = "serialized_constants" + extension; graph.members().find(name) != nullptr)
    tensors.constants = saved_pairs(graph, name);
  return read_weights(graph, std::move(tensors), kExported);
}

}  // namespace tensorspan::pytorch
