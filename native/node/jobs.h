#pragma once

#include <napi.h>

#include <functional>
#include <memory>

#include "core/base/task.h"

/// Long work runs on threads of our own, because libuv's four also serve every file and DNS call of the program.
namespace tensorspan {

/// Turns a job's outcome into a JavaScript value, on the environment's thread. It may never be called.
using Finish = std::function<napi_value(Napi::Env)>;

/// Runs on another thread, so it owns all that it uses and never calls Node-API. What it throws reaches JavaScript.
/// It is destroyed on the environment's thread, where another addon's deleter may expect to run. An environment that
/// ends cancels its tasks and waits for them.
using Work = std::function<Finish(Task&)>;

/// Ends a job with its `error`. Being no `Error`, it passes the readers that would take one for damage to their file.
struct SourceFailure : std::exception {
  explicit SourceFailure(Error given) : error(std::move(given)) {}
  Error error;
};

/// Returns the id that `runJob` in src/job.ts takes. Jobs with the same non-null `queue` run one at a time, in
/// the order that they were started.
napi_value start_job(napi_env env, Work work, const void* queue = nullptr);

/// Starts a job that reads files. One that `is_distant` mostly waits for JavaScript, so it takes none of the other
/// jobs' threads.
napi_value start_reading_job(napi_env env, bool is_distant, Work work);

/// For a job's own thread, which drops this reference once it has reported that the job is done.
void free_after_job(std::shared_ptr<const void> object);

void register_jobs(Napi::Env env, Napi::Object exports);

}  // namespace tensorspan
