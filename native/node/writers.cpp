#include <utility>

#include "core/checkpoint/convert/convert.h"
#include "core/checkpoint/read/access.h"
#include "core/checkpoint/write/save_stream.h"
#include "core/checkpoint/write/write.h"
#include "core/formats/table.h"
#include "core/value/wire.h"
#include "node/box.h"
#include "node/concepts.h"
#include "node/items.h"
#include "node/jobs.h"

namespace tensorspan {
namespace {

/// Only the jobs of its own queue touch an open writer. The job that takes `writer` also empties the box, and so is the
/// last.
struct OpenWriter {
  std::unique_ptr<Writer> writer;
  Encoding defaults;
};
using WriterBox = Box<OpenWriter>;

struct OpenStream {
  ItemsIn items;
  std::optional<SaveStream> stream;
};
using StreamBox = Box<OpenStream>;

napi_value nothing(Napi::Env env) { return env.Undefined(); }

std::string to_text(Napi::Value value) { return value.As<Napi::String>(); }

napi_value save(const Napi::CallbackInfo& info) {
  return start_job(info.Env(),
                   [path = to_text(info[0]), root = Packed(info[1]), items = ItemsIn(info[2], info[3]),
                    options = Packed(info[4])](Task& task) mutable -> Finish {
                     save_checkpoint(formats(), path, root.parse(), items.build(), parse_write_options(options.parse()),
                                     task, OuterLists::AreArrays);
                     return nothing;
                   });
}

napi_value open_stream(const Napi::CallbackInfo& info) {
  const std::shared_ptr<OpenStream> open(new OpenStream{ItemsIn(info[2], info[3]), {}});
  Work work = [open, name = to_text(info[0]), root = Packed(info[1]), options = Packed(info[4])](Task& task) -> Finish {
    open->stream.emplace(formats(), name, root.parse(), open->items.build(), parse_write_options(options.parse()), task,
                         OuterLists::AreArrays);
    return [open](Napi::Env env) {
      auto result = Napi::Object::New(env);
      result.Set("box", StreamBox::make(env, open));
      result.Set("size", static_cast<double>(open->stream->size()));
      return result;
    };
  };
  return start_job(info.Env(), std::move(work));
}

napi_value read_stream(const Napi::CallbackInfo& info) {
  const auto open = StreamBox::open(info[0]);
  const auto buffer = std::make_shared<Napi::ObjectReference>(Napi::Persistent(info[1].As<Napi::Object>()));
  Work work = [open, buffer, out = to_bytes(info[1])](Task& task) -> Finish {
    open->stream->read(out, task);
    return nothing;
  };
  return start_job(info.Env(), std::move(work), open.get());
}

/// Ending the writer's thread may take as long as a batch of compression, so it is a job.
napi_value close_stream(const Napi::CallbackInfo& info) {
  const auto open = std::move(StreamBox::open(info[0]));
  Work work = [open](Task&) -> Finish {
    open->stream.reset();
    return nothing;
  };
  return start_job(info.Env(), std::move(work), open.get());
}

napi_value convert(const Napi::CallbackInfo& info) {
  const std::shared_ptr<const Index> index = info[0].IsString() ? nullptr : Box<const Index>::open(info[0]);
  Work work = [index, from = index ? "" : to_text(info[0]), to = to_text(info[1]),
               packed = Packed(info[2])](Task& task) -> Finish {
    const ConvertOptions options = parse_convert_options(packed.parse());
    const Value report = index ? convert_checkpoint(formats(), *index, to, options, task)
                               : convert_checkpoint(formats(), from, to, options, task);
    return [wire = to_wire(report)](Napi::Env env) { return to_buffer(env, wire); };
  };
  return start_reading_job(info.Env(), index && is_distant(*index), std::move(work));
}

napi_value list_names_to_rename(const Napi::CallbackInfo& info) {
  return start_job(info.Env(), [index = Box<const Index>::open(info[0]), options = Packed(info[1])](Task&) -> Finish {
    const Value names = names_to_rename(*index, parse_convert_options(options.parse()));
    return [wire = to_wire(names)](Napi::Env env) { return to_buffer(env, wire); };
  });
}

napi_value create_writer(const Napi::CallbackInfo& info) {
  return start_job(info.Env(), [path = to_text(info[0]), packed = Packed(info[1])](Task&) -> Finish {
    const WriteOptions options = parse_write_options(packed.parse());
    const auto open = std::make_shared<OpenWriter>();
    open->writer = std::make_unique<Writer>(formats(), path, options);
    open->defaults = options.encoding;
    return [open](Napi::Env env) { return WriterBox::make(env, open); };
  });
}

napi_value add(const Napi::CallbackInfo& info) {
  const auto open = WriterBox::open(info[0]);
  Work work = [open, name = to_text(info[1]), items = ItemsIn(info[2], info[3]),
               packed = Packed(info[4])](Task& task) mutable -> Finish {
    const Value options = packed.parse();
    std::optional<Encoding> encoding;
    if (!options.children.empty()) encoding = parse_encoding(options, open->defaults);
    open->writer->add(name, items.build_one(), encoding, task);
    return nothing;
  };
  return start_job(info.Env(), std::move(work), open.get());
}

napi_value end(const Napi::CallbackInfo& info) {
  const auto open = std::move(WriterBox::open(info[0]));
  Work work = [open, commits = info[1].ToBoolean().Value()](Task& task) -> Finish {
    const std::unique_ptr<Writer> writer = std::move(open->writer);
    if (commits) writer->finish(task);
    return nothing;
  };
  return start_job(info.Env(), std::move(work), open.get());
}

}  // namespace

void register_writers(Napi::Env, Napi::Object exports) {
  define(exports, "checkpointSave", save);
  define(exports, "saveStreamOpen", open_stream);
  define(exports, "saveStreamRead", read_stream);
  define(exports, "saveStreamClose", close_stream);
  define(exports, "checkpointConvert", convert);
  define(exports, "checkpointNamesToRename", list_names_to_rename);
  define(exports, "writerCreate", create_writer);
  define(exports, "writerAdd", add);
  define(exports, "writerEnd", end);
}

}  // namespace tensorspan
