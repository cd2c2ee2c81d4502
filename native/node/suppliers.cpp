#include "node/suppliers.h"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <unordered_map>

#include "core/base/running_task.h"
#include "core/file/distant_file.h"
#include "core/file/memory_file.h"
#include "core/memory/recycled.h"
#include "node/box.h"
#include "node/concepts.h"
#include "node/jobs.h"

// Jobs ask JavaScript for the bytes of distant files, and wait for its answers. src/native/suppliers.ts has the
// messages.
namespace tensorspan {
namespace {

constexpr std::chrono::milliseconds kLookForCancel{10};

struct SupplierMessage {
  const char* kind;
  uint64_t id = 0;
  uint64_t file = 0;
  uint64_t offset = 0;
  uint64_t size = 0;
  std::string name = {};
};

/// What has come for one request.
struct Answer {
  /// The part of a range that is still to be filled.
  std::span<std::byte> room;
  Supplier::Opened opened;
  std::optional<Error> failure;
  bool is_complete = false;
};

/// What the jobs and JavaScript share. Either may let go of it first.
struct Exchange {
  std::mutex mutex;
  std::condition_variable has_answer;
  /// Null once it has been released, or the environment has ended.
  napi_threadsafe_function listener = nullptr;
  std::unordered_map<uint64_t, Answer*> awaited;
  uint64_t last_id = 0;

  /// The caller holds the mutex.
  void post(SupplierMessage message) const {
    auto posted = std::make_unique<SupplierMessage>(std::move(message));
    if (listener && napi_call_threadsafe_function(listener, posted.get(), napi_tsfn_nonblocking) == napi_ok)
      static_cast<void>(posted.release());
  }
};
using ExchangeBox = Box<Exchange>;

class Request final : public Supplier::Transfer {
 public:
  Request(std::shared_ptr<Exchange> exchange, SupplierMessage message, std::span<std::byte> room)
      : exchange_(std::move(exchange)) {
    // Any other thread may be the one that has to answer, or one that nothing could cancel.
    if (RunningTask::current() == nullptr) fail(Code::Unsupported, "Only a job can read from this source.");
    answer.room = room;
    const std::lock_guard lock(exchange_->mutex);
    message.id = id_ = ++exchange_->last_id;
    exchange_->post(std::move(message));
    exchange_->awaited.emplace(id_, &answer);
  }

  ~Request() override {
    const std::lock_guard lock(exchange_->mutex);
    exchange_->awaited.erase(id_);
    if (!answer.is_complete) exchange_->post({"withdraw", id_});
  }

  void wait() override {
    std::unique_lock lock(exchange_->mutex);
    while (!exchange_->has_answer.wait_for(lock, kLookForCancel, [&] { return answer.is_complete; })) {
      if (RunningTask::current()->is_cancelled) throw SourceFailure({Code::Aborted, "The operation was aborted."});
    }
    if (answer.failure) throw SourceFailure(*answer.failure);
  }

  Answer answer;

 private:
  std::shared_ptr<Exchange> exchange_;
  uint64_t id_ = 0;
};

class JavaScriptSupplier final : public Supplier {
 public:
  explicit JavaScriptSupplier(std::shared_ptr<Exchange> exchange) : exchange_(std::move(exchange)) {}

  ~JavaScriptSupplier() override {
    const std::lock_guard lock(exchange_->mutex);
    exchange_->post({"close"});
    if (const auto listener = std::exchange(exchange_->listener, nullptr))
      napi_release_threadsafe_function(listener, napi_tsfn_release);
  }

  Opened open_beside(uint64_t file, const std::string& name) override {
    Request request(exchange_, {.kind = "open", .file = file, .name = name}, {});
    try {
      request.wait();
    } catch (const SourceFailure& failure) {
      // What a missing file means is for the reader to say.
      if (failure.error.system_error() == ENOENT) throw failure.error;
      throw;
    }
    return std::move(request.answer.opened);
  }

  std::unique_ptr<Transfer> request(uint64_t file, uint64_t offset, std::span<std::byte> out) override {
    const SupplierMessage message{.kind = "read", .file = file, .offset = offset, .size = out.size()};
    return std::make_unique<Request>(exchange_, message, out);
  }

 private:
  std::shared_ptr<Exchange> exchange_;
};

void deliver_message(napi_env env, napi_value listener, void*, void* data) {
  const std::unique_ptr<SupplierMessage> message(static_cast<SupplierMessage*>(data));
  if (env == nullptr) return;
  try {
    auto object = Napi::Object::New(env);
    object.Set("kind", message->kind);
    object.Set("id", from_integer(env, static_cast<int64_t>(message->id)));
    object.Set("file", from_integer(env, static_cast<int64_t>(message->file)));
    object.Set("offset", from_integer(env, static_cast<int64_t>(message->offset)));
    object.Set("size", from_integer(env, static_cast<int64_t>(message->size)));
    object.Set("name", message->name);
    Napi::Function(env, listener).Call({object});
  } catch (...) {
    throw_current(env);
  }
}

Supplier::Opened to_opened(uint64_t number, Napi::Value given) {
  const auto file = given.As<Napi::Object>();
  const std::span<std::byte> start = to_bytes(file.Get("start"));
  return {number, file.Get("name").As<Napi::String>(), static_cast<uint64_t>(to_integer(file.Get("size"))),
          std::string(reinterpret_cast<const char*>(start.data()), start.size())};
}

napi_value create_supplier(const Napi::CallbackInfo& info) {
  const Napi::Env env = info.Env();
  Supplier::Opened opened = to_opened(0, info[0]);
  const auto exchange = std::make_shared<Exchange>();
  auto held = std::make_unique<std::shared_ptr<Exchange>>(exchange);
  const napi_finalize forget_listener = [](napi_env, void* data, void*) {
    const std::unique_ptr<std::shared_ptr<Exchange>> owner(static_cast<std::shared_ptr<Exchange>*>(data));
    const std::lock_guard lock((*owner)->mutex);
    (*owner)->listener = nullptr;
  };
  check(napi_create_threadsafe_function(env, info[1], nullptr, Napi::String::New(env, "tensorspan"), 0, 1, held.get(),
                                        forget_listener, nullptr, deliver_message, &exchange->listener));
  static_cast<void>(held.release());
  const auto supplier = std::make_shared<JavaScriptSupplier>(exchange);
  // The jobs that wait are what keeps the event loop alive.
  check(napi_unref_threadsafe_function(env, exchange->listener));
  auto result = Napi::Object::New(env);
  result.Set("supplier", ExchangeBox::make(env, exchange));
  result.Set("file", Box<File>::make(env, make_distant_file(supplier, std::move(opened))));
  return result;
}

napi_value copy_to_file(const Napi::CallbackInfo& info) {
  const std::span<const std::byte> bytes = to_bytes(info[1]);
  const StoragePtr copy = allocate_recycled(bytes.size());
  std::copy_n(bytes.data(), bytes.size(), copy->data());
  const std::string name = info[0].As<Napi::String>();
  return Box<File>::make(info.Env(), std::make_shared<MemoryFile>(name, std::span(copy->data(), bytes.size()), copy));
}

/// `update` says whether it has completed the answer. A request that has been withdrawn takes none.
template <typename Update>
void update_answer(const Napi::CallbackInfo& info, Update&& update) {
  Exchange& exchange = *ExchangeBox::open(info[0]);
  const auto id = static_cast<uint64_t>(to_integer(info[1]));
  const std::lock_guard lock(exchange.mutex);
  const auto found = exchange.awaited.find(id);
  if (found == exchange.awaited.end() || found->second->is_complete || !update(*found->second, id)) return;
  found->second->is_complete = true;
  exchange.has_answer.notify_all();
}

void write_answer(const Napi::CallbackInfo& info) {
  update_answer(info, [bytes = to_bytes(info[2])](Answer& answer, uint64_t) {
    if (bytes.size() > answer.room.size()) fail(Code::InvalidArgument, "A range was given too many bytes.");
    std::ranges::copy(bytes, answer.room.begin());
    answer.room = answer.room.subspan(bytes.size());
    return answer.room.empty();
  });
}

void answer_opened(const Napi::CallbackInfo& info) {
  update_answer(info, [opened = to_opened(0, info[2])](Answer& answer, uint64_t id) mutable {
    answer.opened = std::move(opened);
    answer.opened.number = id;
    return true;
  });
}

void fail_answer(const Napi::CallbackInfo& info) {
  const std::string name = info[2].As<Napi::String>();
  Code code = Code::File;
  for (const Code other : {Code::Format, Code::Unsupported}) {
    if (name == code_name(other)) code = other;
  }
  const Error error(code, info[3].As<Napi::String>(), static_cast<int>(to_integer(info[4])));
  update_answer(info, [&](Answer& answer, uint64_t) {
    answer.failure = error;
    return true;
  });
}

}  // namespace

FilePtr take_supplied_file(Napi::Value box) { return std::move(Box<File>::open(box)); }

void register_suppliers(Napi::Env, Napi::Object exports) {
  define(exports, "copyToFile", copy_to_file);
  define(exports, "supplierCreate", create_supplier);
  define(exports, "supplierWrite", write_answer);
  define(exports, "supplierOpened", answer_opened);
  define(exports, "supplierFail", fail_answer);
}

}  // namespace tensorspan
