#include "core/formats/pytorch/writer.h"

#include <algorithm>
#include <bit>

#include "core/cuda/device.h"
#include "core/formats/pytorch/metadata.h"
#include "core/formats/pytorch/numpy_types.h"
#include "core/formats/pytorch/pickle.h"
#include "core/formats/pytorch/pickler.h"
#include "core/formats/pytorch/storage_classes.h"
#include "core/value/json.h"
#include "core/value/origin.h"
#include "core/zip/writer.h"

namespace tensorspan::pytorch {
namespace {

using Kind = Value::Kind;
using ItemForm = Pickler::ItemForm;

constexpr size_t kRun = size_t{1} << 20;
constexpr uint64_t kAlignment = 64;
constexpr uint64_t kMaxAlignment = 32768;
/// PyTorch has these only in pairs along the last dim.
constexpr std::string_view kFloat4 = "float4_e2m1fn";

/// Pickles it for nothing, so that what cannot be pickled is refused before any data is written.
Pickler::Result check_value(const Value& value, Objects objects) {
  return Pickler::dump(value, objects, [](Pickler& pickler, const Value&, ItemForm) { pickler.none(); });
}

void check_attributes(const Value& attributes, Objects objects) {
  if (attributes.children.empty()) return;
  for (size_t at = 0; at < attributes.children.size(); at += 2) {
    const Value& key = attributes.children[at];
    if (is_tensor_attribute(key)) continue;
    fail(Code::Unsupported, "a PyTorch tensor cannot have ", is_text(key) ? quote(key.text) : describe(key.kind),
         " as the name of an attribute.");
  }
  check_value(attributes, objects);
}

std::string member(std::string_view name) { return "archive/" + std::string(name); }

void check_encoding(const Encoding& encoding, Code code) {
  if (const char* option = first_option(encoding)) fail(code, "a PyTorch file has no ", option, " option.");
}

int64_t index_at(const Tensor& indices, int64_t offset) {
  return reinterpret_cast<const int64_t*>(indices.data())[offset];
}

/// Whether the coordinates are sorted and distinct, which PyTorch must know before it gives out the values.
bool is_coalesced(const Tensor& coords) {
  const auto at = [&](int64_t dim, int64_t entry) {
    return index_at(coords, dim * coords.strides()[0] + entry * coords.strides()[1]);
  };
  const int64_t rank = coords.shape()[0];
  for (int64_t entry = 1; entry < coords.shape()[1]; ++entry) {
    int64_t dim = 0;
    while (dim < rank && at(dim, entry) == at(dim, entry - 1)) ++dim;
    if (dim == rank || at(dim, entry) < at(dim, entry - 1)) return false;
  }
  return true;
}

void check_columns(const Tensor& indptr, const Tensor& columns) {
  const auto at = [](const Tensor& vector, int64_t index) { return index_at(vector, index * vector.strides()[0]); };
  for (int64_t row = 0; row + 1 < indptr.size(); ++row) {
    // The parts are writable, and may have changed since they were checked.
    const int64_t end = std::min(at(indptr, row + 1), columns.size());
    for (int64_t entry = std::clamp<int64_t>(at(indptr, row), 0, columns.size()) + 1; entry < end; ++entry) {
      if (at(columns, entry) > at(columns, entry - 1)) continue;
      fail(Code::Unsupported, "PyTorch needs the columns of a CSR matrix to be sorted and distinct, and those of row ",
           row, " are not. Save it as COO.");
    }
  }
}

/// Each dense array gets a contiguous storage of its own. The pickle comes after them, when all that it says is known.
class PyTorchWriter final : public FormatWriter {
 public:
  PyTorchWriter(Output& output, uint32_t alignment, Objects objects)
      : zip_(output), alignment_(alignment), objects_(objects) {}

  bool holds_origins() const override { return true; }

  void check(const std::string&, const Description& item, const Encoding& encoding) const override {
    check_encoding(encoding, Code::Unsupported);
    if (item.layout != layout::kDense && !item.is_sparse()) {
      fail(Code::Unsupported, "a PyTorch file holds only dense and sparse tensors, not ", quote(item.layout), ".");
    }
    check_attributes(item.attributes, objects_);
    if (item.dtype == kFloat4 && !item.is_sparse()) {
      if (!item.shape.empty() && item.shape.back() % 2 == 0) return;
      fail(Code::Unsupported, "PyTorch needs an even last dim for ", kFloat4, ", unlike ", to_string(item.shape), ".");
    }
    const std::optional<DType> dtype = find_dtype(item.dtype);
    if (!dtype || !has_dtype(*dtype)) fail(Code::Unsupported, "PyTorch has no dtype for ", quote(item.dtype), ".");
  }

  std::vector<size_t> begin(const Contents& contents, std::span<const Planned>) override {
    if (contents.structure) {
      Pickler::dump(*contents.structure, objects_, [&](Pickler& pickler, const Value& item, ItemForm form) {
        const auto position = static_cast<size_t>(item.integer);
        uses_.resize(std::max(uses_.size(), position + 1));
        (form.type == ItemForm::kArray ? uses_[position].as_array : uses_[position].as_tensor) = true;
        pickler.none();
      });
      structure_ = contents.structure;
    }
    zip_.add(member("version"), "3\n");
    zip_.add(member("byteorder"), "little");
    if (!contents.metadata.children.empty()) {
      const std::string json = to_json(contents.metadata);
      if (json.size() > kMaxMetadataSize) fail(Code::TooLarge, "its metadata has over ", kMaxMetadataSize, " bytes.");
      zip_.add(member(kMetadataMember), json);
    }
    return {};
  }

  void add(const std::string& name, const Item& item, const Encoding&, Task& task) override {
    Stored stored{.first_array = arrays_.size()};
    if (item.layout == layout::kCoo) {
      stored.form = is_coalesced(*item.find("coords")) ? Form::CoalescedCoo : Form::Coo;
      for (const char* role : {"coords", "values"}) add_array(*item.find(role), task);
    } else if (item.layout == layout::kCsr) {
      stored.form = Form::Csr;
      check_columns(*item.find("indptr"), *item.find("indices"));
      for (const char* role : {"indptr", "indices", "values"}) add_array(*item.find(role), task);
    } else {
      const Tensor& data = item.parts.at(0).tensor;
      const Use use = stored_.size() < uses_.size() ? uses_[stored_.size()] : Use{};
      // A cast may have given an array a dtype that NumPy lacks. It is then a tensor.
      if (use.as_array && item.is_plain() && !numpy_code_of(data.dtype()).empty() && item.attributes.children.empty()) {
        stored.elements = std::make_unique<std::string>(elements_of(data));
      }
      if (stored.elements && !use.as_tensor) {
        arrays_.push_back({data.shape(), data.dtype(), data.device()});
        task.advance(data.byte_length());
      } else {
        add_array(data, task);
      }
    }
    if (!item.attributes.children.empty()) stored.attributes = std::make_unique<Value>(item.attributes);
    if (item.is_sparse()) stored.sparse_shape = item.shape;
    if (item.dtype == kFloat4) {
      Array& pairs = arrays_.back();
      pairs.is_float4 = true;
      pairs.shape = item.shape;
      pairs.shape.back() /= 2;
    }
    if (!structure_) {
      positions_.emplace(name, stored_.size());
      flat_.append(name, Value::from_item(stored_.size()));
    }
    stored_.push_back(std::move(stored));
  }

  void add_alias(const std::string& name, const std::string& original) override {
    flat_.append(name, Value::from_item(positions_.at(original)));
  }

  void finish(Task& task) override {
    task.advance();
    const auto write = [&](Pickler& pickler, const Value& item, ItemForm form) { write_item(pickler, item, form); };
    const std::string pickle = Pickler::dump(structure_ ? *structure_ : flat_, objects_, write).bytes;
    if (pickle.size() > kMaxPickleSize) refuse_pickle_size();
    zip_.add(member("data.pkl"), pickle);
    zip_.finish();
  }

 private:
  enum class Form : uint8_t { Dense, Coo, CoalescedCoo, Csr };
  /// Its storage's key is its position in `arrays_`.
  struct Array {
    Dims shape;
    DType dtype;
    int device;
    bool is_float4 = false;
  };
  struct Stored {
    size_t first_array;
    Form form = Form::Dense;
    Dims sparse_shape = {};
    std::unique_ptr<Value> attributes = {};
    /// The data of a NumPy array, which goes into the pickle.
    std::unique_ptr<std::string> elements = {};
  };
  /// What the mentions of an item are to be.
  struct Use {
    bool as_tensor = false;
    bool as_array = false;
  };

  [[noreturn]] static void refuse_pickle_size() {
    fail(Code::TooLarge, "its plain values and NumPy arrays take over ", kMaxPickleSize, " bytes in its pickle.");
  }

  std::string elements_of(const Tensor& data) {
    if ((element_bytes_ += data.byte_length()) > kMaxPickleSize) refuse_pickle_size();
    std::string elements;
    for_each_run(data, kRun, [&](std::span<const std::byte> run) {
      elements.append(reinterpret_cast<const char*>(run.data()), run.size());
    });
    return elements;
  }

  void add_array(const Tensor& data, Task& task) {
    const std::string name = member("data/" + std::to_string(arrays_.size()));
    zip_.add(name, data.byte_length(), {.alignment = alignment_, .level = {}}, [&](const zip::Writer::Sink& sink) {
      for_each_run(data, kRun, [&](std::span<const std::byte> run) {
        sink(run);
        task.advance(run.size());
      });
    });
    arrays_.push_back({data.shape(), data.dtype(), data.device()});
  }

  /// Null for a dtype that goes with an untyped storage.
  static const StorageClass* class_of(const Array& array) {
    const auto found = std::ranges::find(kStorageClasses, array.dtype, &StorageClass::dtype);
    return found == std::end(kStorageClasses) || array.is_float4 ? nullptr : found;
  }

  std::string_view rebuilder_of(const Stored& stored) const {
    if (stored.form != Form::Dense) return "torch._utils._rebuild_sparse_tensor";
    return class_of(arrays_[stored.first_array]) ? "torch._utils._rebuild_tensor_v2"
                                                 : "torch._utils._rebuild_tensor_v3";
  }

  /// `wanted` is the class that the storage had in its source, which counts where the dtype leaves a choice.
  void write_storage(Pickler& pickler, size_t key, std::string_view wanted = {}) const {
    const Array& array = arrays_[key];
    const auto is_wanted = [&](const StorageClass& each) { return each.name == wanted && each.dtype == array.dtype; };
    const StorageClass* other = std::ranges::find_if(kOtherStorageClasses, is_wanted);
    const StorageClass* typed = other != std::end(kOtherStorageClasses) ? other : class_of(array);
    if (typed && typed->name == "UntypedStorage") typed = nullptr;
    const int64_t count = element_count(array.shape, array.dtype);
    pickler.persistent([&] {
      pickler.text("storage");
      pickler.global(typed ? "torch." + std::string(typed->name) : "torch.storage.UntypedStorage");
      pickler.text(std::to_string(key));
      pickler.text(cuda::device_name(array.device));
      pickler.integer(typed ? count : count * static_cast<int64_t>(info(array.dtype).item_size));
    });
  }

  void write_dense_args(Pickler& pickler, size_t key, bool requires_grad) const {
    const Array& array = arrays_[key];
    write_storage(pickler, key);
    pickler.integer(0);
    pickler.dims(array.shape);
    pickler.dims(contiguous_strides(array.shape));
    pickler.boolean(requires_grad);
    write_hooks(pickler);
    if (class_of(array)) return;
    pickler.global(array.is_float4 ? "torch.float4_e2m1fn_x2" : "torch." + std::string(info(array.dtype).name));
  }

  static void write_hooks(Pickler& pickler) {
    pickler.call("collections.OrderedDict", [] {});
  }

  void write_args(Pickler& pickler, const Stored& stored, bool requires_grad) const {
    if (stored.form == Form::Dense) return write_dense_args(pickler, stored.first_array, requires_grad);
    const bool is_csr = stored.form == Form::Csr;
    pickler.call("torch.serialization._get_layout",
                 [&] { pickler.text(is_csr ? "torch.sparse_csr" : "torch.sparse_coo"); });
    pickler.tuple([&] {
      for (size_t part = 0; part < (is_csr ? 3 : 2); ++part) write_tensor(pickler, {stored.first_array + part});
      pickler.call("torch.Size", [&] { pickler.dims(stored.sparse_shape); });
      if (!is_csr) pickler.boolean(stored.form == Form::CoalescedCoo);
    });
  }

  void write_tensor(Pickler& pickler, const Stored& stored, bool requires_grad = false) const {
    pickler.call(rebuilder_of(stored), [&] { write_args(pickler, stored, requires_grad); });
  }

  void write_item(Pickler& pickler, const Value& item, ItemForm form) const {
    const Stored& stored = stored_.at(static_cast<size_t>(item.integer));
    const Array& array = arrays_[stored.first_array];
    if (form.type == ItemForm::kArray && stored.elements) {
      return pickler.numpy_array(item, array.dtype, array.shape, *stored.elements);
    }
    if (form.type == ItemForm::kStorage && stored.form == Form::Dense) {
      return write_storage(pickler, stored.first_array, origin::argument_of(item).text);
    }
    const std::string_view dtype = info(array.dtype).name;
    const bool is_whole = stored.form == Form::Dense && (dtype == "bool" || dtype.find("int") != dtype.npos);
    const bool requires_grad = form.requires_grad && !is_whole;
    if (form.type == ItemForm::kParameter) {
      return pickler.call(
          stored.attributes ? "torch._utils._rebuild_parameter_with_state" : "torch._utils._rebuild_parameter", [&] {
            write_tensor(pickler, stored);
            pickler.boolean(requires_grad);
            write_hooks(pickler);
            if (stored.attributes) pickler.value(*stored.attributes);
          });
    }
    const bool is_subclass = form.type == ItemForm::kSubclass;
    if (!stored.attributes && !is_subclass) return write_tensor(pickler, stored, requires_grad);
    pickler.call("torch._tensor._rebuild_from_type_v2", [&] {
      pickler.global(rebuilder_of(stored));
      is_subclass ? pickler.value(origin::state_of(item)) : pickler.global("torch.Tensor");
      pickler.tuple([&] { write_args(pickler, stored, requires_grad); });
      stored.attributes ? pickler.value(*stored.attributes) : pickler.empty_dict();
    });
  }

  zip::Writer zip_;
  uint32_t alignment_;
  Objects objects_;
  std::vector<Use> uses_;
  uint64_t element_bytes_ = 0;
  std::vector<Array> arrays_;
  /// In the order of the plan, which a structure's positions count.
  std::vector<Stored> stored_;
  std::optional<Value> structure_;
  /// What is pickled without a structure, and each name's position in `stored_`.
  Value flat_ = Value::of(Kind::Dict);
  std::unordered_map<std::string, size_t> positions_;
};

}  // namespace

std::unique_ptr<FormatWriter> create_writer(Output& output, const WriteOptions& options) {
  check_encoding(options.encoding, Code::InvalidArgument);
  if (!options.version.empty()) fail(Code::InvalidArgument, "a PyTorch file has no version option.");
  if (options.checksum.value_or(Algorithm::Crc32) != Algorithm::Crc32) {
    fail(Code::InvalidArgument, "a PyTorch file always has zip's checksum, \"crc32\".");
  }
  const uint64_t alignment = options.alignment.value_or(kAlignment);
  if (!std::has_single_bit(alignment) || alignment < kAlignment || alignment > kMaxAlignment) {
    fail(Code::InvalidArgument, "a PyTorch file's alignment is a power of two from ", kAlignment, " to ", kMaxAlignment,
         "; got ", alignment, ".");
  }
  return std::make_unique<PyTorchWriter>(output, static_cast<uint32_t>(alignment), options.objects);
}

void note_replaced_objects(const Value& root, const WriteOptions& options, Notes& notes) {
  if (options.objects != Objects::Data) return;
  const std::vector<std::string> replaced = check_value(root, options.objects).replaced;
  for (const std::string& name : std::set(replaced.begin(), replaced.end())) {
    notes.add("objects", "So that the file runs no code, torch.load gives plain data for these Python objects", name);
  }
}

}  // namespace tensorspan::pytorch
