#include "core/formats/foreign/foreign.h"

#include <algorithm>

#include "core/formats/foreign/encodings.h"

namespace tensorspan::foreign {
namespace {

struct Kind {
  std::string_view name;
  std::string_view advice;
};

constexpr Kind kOnnx{"an ONNX model",
                     "In Python, save the arrays of onnx.load(path).graph.initializer with tensorspan.save."};
constexpr Kind kHdf5{"an HDF5 file, such as Keras saves as .h5 and .weights.h5",
                     "In Python, read it with Keras or h5py, and save the arrays with tensorspan.save."};
constexpr Kind kKeras{"a Keras model",
                      "In Python, save keras.saving.load_model(path).get_weights() with tensorspan.save."};
constexpr Kind kFlax{"a Flax checkpoint in msgpack",
                     "In Python, save what flax.serialization.msgpack_restore gives with tensorspan.save."};
constexpr Kind kOrbax{"an Orbax checkpoint, as Flax and JAX programs save",
                      "In Python, restore it with orbax.checkpoint, and save the arrays with tensorspan.save."};
constexpr std::string_view kTensorFlowAdvice =
    "In Python, read it with TensorFlow, and save the arrays with tensorspan.save.";
constexpr Kind kSavedModel{"a TensorFlow SavedModel", kTensorFlowAdvice};
constexpr Kind kTensorFlowGraph{"a TensorFlow graph", kTensorFlowAdvice};
constexpr Kind kTensorFlowCheckpoint{"a TensorFlow checkpoint", kTensorFlowAdvice};
constexpr std::string_view kSourceAdvice = "Use the checkpoint that it was made from.";
constexpr Kind kTfLite{"a TensorFlow Lite model", kSourceAdvice};
constexpr Kind kOrt{"an ONNX Runtime model", kSourceAdvice};
constexpr Kind kExecuTorch{"an ExecuTorch program", kSourceAdvice};
constexpr Kind kMobile{"a PyTorch Mobile flatbuffer", "Save the module with torch.jit.save instead."};
constexpr Kind kGgmlAdapter{"a GGML LoRA adapter", kSourceAdvice};
constexpr Kind kSession{"a saved llama.cpp session", "It holds no weights."};
constexpr Kind kTar{"a tar archive",
                    "Unpack it first; or if it is from a PyTorch that still saved that container, load it there and "
                    "save it again."};

struct Signature {
  size_t offset;
  std::string_view magic;
  const Kind& kind;
};

constexpr Signature kSignatures[] = {
    {0, "algg", kGgmlAdapter},       {0, "nsgg", kSession}, {0, "\x0c\xdb\x3a\x2a", kOrbax},
    {0, "\x0c\xdb\x20\xde", kOrbax}, {4, "TFL3", kTfLite},  {4, "ORTM", kOrt},
    {4, "ET12", kExecuTorch},        {4, "PTMF", kMobile},  {257, "ustar", kTar},
};

constexpr std::pair<std::string_view, std::string_view> kCompressions[] = {
    {"\x1f\x8b", "gzip"}, {"\x28\xb5\x2f\xfd", "zstd"}, {"\xfd\x37zXZ", "xz"},
    {"BZh9", "bzip2"},    {"\x04\x22\x4d\x18", "LZ4"},  {"7z\xbc\xaf", "7-Zip"}};

constexpr uint64_t kExaminedSize = 64 << 10;
constexpr size_t kLeastZeros = 1024;

std::string verdict_on(const Kind& kind) {
  return "it is " + std::string(kind.name) + ", which tensorspan does not read. " + std::string(kind.advice);
}

bool has_at(const File& file, std::string_view start, uint64_t offset, std::string_view magic) {
  if (offset + magic.size() <= start.size()) return start.substr(offset).starts_with(magic);
  return offset + magic.size() <= file.size() && file.read(offset, magic.size(), "its signature") == magic;
}

/// The signature may follow a user block, whose size is a power of two from 512.
bool is_hdf5(const File& file, std::string_view start) {
  for (uint64_t offset = 0; offset < file.size(); offset = std::max<uint64_t>(512, 2 * offset)) {
    if (has_at(file, start, offset, "\x89HDF\r\n\x1a\n")) return true;
  }
  return start.starts_with("\x89HDF");
}

const Kind* kind_of(const File& file, std::string_view start) {
  for (const Signature& signature : kSignatures) {
    if (has_at(file, start, signature.offset, signature.magic)) return &signature.kind;
  }
  if (is_onnx_model(file, start)) return &kOnnx;
  if (is_saved_model(file, start)) return &kSavedModel;
  if (is_tensorflow_graph(start)) return &kTensorFlowGraph;
  if (is_flax_state(start)) return &kFlax;
  if (is_hdf5(file, start)) return &kHdf5;
  // The index of such a checkpoint is a table, as LevelDB has them.
  constexpr std::string_view kTableMagic = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
  if (file.size() > kTableMagic.size() && has_at(file, start, file.size() - kTableMagic.size(), kTableMagic))
    return &kTensorFlowCheckpoint;
  return nullptr;
}

bool is_keras_weights(std::string_view name) { return name.starts_with("model.weights."); }

}  // namespace

std::string describe_file(const File& file) {
  const std::string start = file.read(0, std::min(file.size(), kExaminedSize), "its start");
  if (const Kind* kind = kind_of(file, start)) return verdict_on(*kind);
  for (const auto& [magic, name] : kCompressions) {
    if (start.starts_with(magic)) return "it is compressed with " + std::string(name) + ". Unpack it first.";
  }
  if (start.size() >= 2 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5)
    return "it seems to be a Python pickle, but not one that torch.save wrote.";
  if (start.find_first_not_of('\0') >= kLeastZeros)
    return "it starts with zeros, as an unfinished download may. If it is one, try downloading it again.";
  return {};
}

std::string describe_archive(const zip::Archive& archive) {
  if (std::ranges::any_of(archive.members(), is_keras_weights, &zip::Member::name)) return verdict_on(kKeras);
  return "it is a zip archive, but neither a PyTorch nor a NumPy one. Its first member is " +
         quote(archive.members()[0].name) + ". If it has a checkpoint in it, unpack it first.";
}

}  // namespace tensorspan::foreign
