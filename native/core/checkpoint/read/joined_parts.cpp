#include "core/checkpoint/read/joined_parts.h"

#include <algorithm>
#include <tuple>

#include "core/checkpoint/read/access.h"
#include "core/checkpoint/read/chunk_reader.h"
#include "core/checkpoint/read/part_reader.h"
#include "core/checkpoint/read/read_memory.h"
#include "core/codec/deflate.h"
#include "core/cpu/parallel.h"
#include "core/cuda/transfer.h"
#include "core/file/fresh_pages.h"
#include "core/memory/private.h"
#include "core/memory/stats.h"

namespace tensorspan {
namespace {

/// Bytes that pass through a buffer do so this many at a time, and so stay in the processor's cache. Neighbouring
/// chunks that fit in that together share one read.
constexpr uint64_t kBuffered = uint64_t{256} << 10;
/// Threads share a larger chunk, in slabs of this size.
constexpr uint64_t kSlab = uint64_t{8} << 20;
/// Joining less than this is not worth a thread.
constexpr uint64_t kJoinedPerThread = uint64_t{512} << 10;

struct Target {
  const Entry* entry;
  const Chunks* chunks;
  Tensor tensor;
};

struct ChunkJob {
  const Chunk* chunk;
  const Target* target;
  /// Only a chunk that is read in slabs has the fields below.
  std::unique_ptr<ChunkReader> reader = {};
  std::vector<uint32_t> slab_crcs = {};
  uint32_t stored_crc = 0;

  bool is_small() const { return chunk->stored_size <= kBuffered; }
  bool may_have_slabs() const { return !is_small() && !chunk->is_zstd; }
  uint64_t slab_size(size_t slab) const { return std::min(kSlab, reader->layout().size - slab * kSlab); }
};

/// A step is one slab of a job, or whole jobs that follow one another in a file.
struct JoinStep {
  size_t first;
  size_t end;
  std::optional<size_t> slab;
};

class Joiner {
 public:
  Joiner(std::span<const Target> targets, const ReadOptions& options, size_t most_threads, Task& task)
      : targets_(targets), options_(options), task_(task) {
    uint64_t total = 0;
    for (const Target& target : targets) {
      total += target.tensor.byte_length();
      for (const Chunk& chunk : target.chunks->list) jobs_.push_back({&chunk, &target});
    }
    task.total_bytes += total;
    threads_ = std::clamp<size_t>(total / kJoinedPerThread, 1, most_threads);
    std::ranges::sort(jobs_, {},
                      [](const ChunkJob& job) { return std::tie(job.chunk->file->name(), job.chunk->offset); });
  }

  void run() {
    if (jobs_.empty()) return;
    read_heads();
    if (options_.memory != ReadMemory::Private) populate();
    const std::vector<JoinStep> steps = plan();
    const ExpectedReads expected = announce(steps);
    parallel_for(steps.size(), [&](size_t at) { run_step(steps[at]); }, threads_);
    for (const ChunkJob& job : jobs_) {
      if (!job.reader) continue;
      uint32_t crc = 0;
      for (size_t slab = 0; options_.verify && slab < job.slab_crcs.size(); ++slab) {
        crc = flate::crc32_of_both(crc, job.slab_crcs[slab], job.slab_size(slab));
      }
      on_chunk(job, *job.chunk->file->open(), [&] { check_crc(job, job.stored_crc, crc); });
    }
  }

 private:
  bool is_local() const { return jobs_[0].chunk->file->is_local(); }

  /// Puts the tensor, the file and the chunk before the message fragment that `work` throws.
  template <typename Work>
  static void on_chunk(const ChunkJob& job, const File& file, Work&& work) {
    try {
      work();
    } catch (const Error& error) {
      const Code code = error.code();
      const bool is_damage =
          code == Code::Format || code == Code::Shape || code == Code::DType || code == Code::TooLarge;
      if ((!is_damage && code != Code::Checksum) || std::string_view(error.what()).starts_with("Cannot read ")) throw;
      fail(is_damage ? Code::Format : code, file.about(job.target->entry->name), "in its chunk at ",
           to_string(job.chunk->box.offsets), ", from byte ", job.chunk->offset, ", ", error.what(),
           is_damage ? " The file may be damaged, swapped with another, or from another save." : "");
    }
  }

  /// A large chunk can be shared among threads once it is known where its elements lie.
  void read_heads() {
    std::vector<ChunkJob*> large;
    std::vector<FileRange> heads;
    for (ChunkJob& job : jobs_) {
      if (!job.may_have_slabs()) continue;
      large.push_back(&job);
      if (is_local() || !job.target->chunks->read_head) continue;
      heads.push_back({job.chunk->file->open().get(), job.chunk->offset, ChunkReader::kHeadSize});
    }
    const ExpectedReads expected = expect_reads(heads);
    for (ChunkJob* job : large) {
      task_.advance();
      const FilePtr file = job->chunk->file->open();
      on_chunk(*job, *file, [&] {
        ChunkBytes bytes(*job->chunk, *file);
        job->reader = std::make_unique<ChunkReader>(*job->target->chunks, *job->chunk, job->target->tensor, bytes);
      });
      job->slab_crcs.resize((job->reader->layout().size + kSlab - 1) / kSlab);
      if (!job->reader->is_dense()) job->reader.reset();
    }
  }

  /// A direct read readies its own pages. Other chunks share theirs, so those are readied before any is filled.
  void populate() const {
    std::vector<bool> needs_it(targets_.size());
    for (const ChunkJob& job : jobs_) {
      if (!job.reader || !job.reader->direct_place())
        needs_it[static_cast<size_t>(job.target - targets_.data())] = true;
    }
    std::vector<std::span<std::byte>> runs;
    for (size_t at = 0; at < targets_.size(); ++at) {
      const std::span bytes(targets_[at].tensor.data(), targets_[at].tensor.byte_length());
      for (uint64_t start = 0; needs_it[at] && start < bytes.size(); start += kSlab) {
        runs.push_back(bytes.subspan(start, std::min(kSlab, bytes.size() - start)));
      }
    }
    // Threads that are far apart mostly fill different segments.
    const auto populate_share = [&](size_t thread) {
      for (size_t at = runs.size() * thread / threads_; at < runs.size() * (thread + 1) / threads_; ++at) {
        task_.advance();
        populate_for_writing(runs[at]);
      }
    };
    parallel_for(threads_, populate_share, threads_);
  }

  std::vector<JoinStep> plan() const {
    std::vector<JoinStep> steps;
    for (size_t at = 0; at < jobs_.size(); ++at) {
      const Chunk& chunk = *jobs_[at].chunk;
      if (jobs_[at].reader) {
        for (size_t slab = 0; slab < jobs_[at].slab_crcs.size(); ++slab) steps.push_back({at, at + 1, slab});
        continue;
      }
      const Chunk* before = at > 0 ? jobs_[at - 1].chunk : nullptr;
      const bool follows = before && before->file == chunk.file && before->offset + before->stored_size == chunk.offset;
      if (follows && chunk.offset + chunk.stored_size - jobs_[steps.back().first].chunk->offset <= kBuffered) {
        ++steps.back().end;
      } else {
        steps.push_back({at, at + 1, {}});
      }
    }
    return steps;
  }

  uint64_t stored_size_of(const JoinStep& step) const {
    const Chunk& last = *jobs_[step.end - 1].chunk;
    return last.offset + last.stored_size - jobs_[step.first].chunk->offset;
  }

  ExpectedReads announce(std::span<const JoinStep> steps) const {
    if (is_local()) return nullptr;
    std::vector<FileRange> ranges;
    for (const JoinStep& step : steps) {
      const ChunkJob& job = jobs_[step.first];
      const File* file = job.chunk->file->open().get();
      if (!step.slab) {
        ranges.push_back({file, job.chunk->offset, stored_size_of(step)});
      } else if (const ChunkLayout& layout = job.reader->layout(); *step.slab == 0) {
        ranges.push_back(
            {file, job.chunk->offset + layout.start, layout.size + (layout.read_tail ? kChunkTailSize : 0)});
      }
    }
    return expect_reads(ranges);
  }

  void run_step(const JoinStep& step) {
    task_.advance();
    ChunkJob& first = jobs_[step.first];
    const FilePtr file = first.chunk->file->open();
    if (step.slab) return on_chunk(first, *file, [&] { read_slab(first, *step.slab, *file); });
    const StoragePtr stored = first.is_small() ? allocate_private(stored_size_of(step)) : nullptr;
    if (stored) file->read(first.chunk->offset, {stored->data(), stored->size()}, "a chunk");
    for (const ChunkJob& job : std::span(jobs_).subspan(step.first, step.end - step.first)) {
      const Chunk& chunk = *job.chunk;
      std::span<const std::byte> own;
      if (stored) own = {stored->data() + (chunk.offset - first.chunk->offset), chunk.stored_size};
      on_chunk(job, *file, [&] {
        ChunkBytes bytes(chunk, *file, own);
        const ChunkReader reader(*job.target->chunks, chunk, job.target->tensor, bytes);
        const uint32_t crc = reader.place(bytes, 0, reader.layout().size, kBuffered, options_.verify, task_);
        check_crc(job, reader.read_tail(bytes), crc);
      });
    }
  }

  void read_slab(ChunkJob& job, size_t slab, const File& file) const {
    const ChunkReader& reader = *job.reader;
    const uint64_t start = slab * kSlab;
    const uint64_t size = job.slab_size(slab);
    ChunkBytes bytes(*job.chunk, file);
    if (std::byte* place = reader.direct_place()) {
      const std::span out(place + start, size);
      const uint64_t offset = job.chunk->offset + reader.layout().start + start;
      if (options_.memory == ReadMemory::Private) {
        file.read(offset, out, "a chunk");
      } else {
        read_into_segment(file, offset, out, *job.target->tensor.storage());
      }
      if (options_.verify) job.slab_crcs[slab] = static_cast<uint32_t>(checksum_of(Algorithm::Crc32, out).as_integer());
      task_.advance(size);
    } else {
      job.slab_crcs[slab] = reader.place(bytes, start, size, kBuffered, options_.verify, task_);
    }
    if (slab + 1 == job.slab_crcs.size()) job.stored_crc = reader.read_tail(bytes);
  }

  void check_crc(const ChunkJob& job, uint32_t stored, uint32_t found) const {
    if (!options_.verify) return;
    if (stored == 0) return job.target->chunks->lacks_checksum.store(true);
    compare_checksums(Checksum::from_integer(Algorithm::Crc32, stored),
                      Checksum::from_integer(Algorithm::Crc32, found));
  }

  std::span<const Target> targets_;
  const ReadOptions& options_;
  Task& task_;
  size_t threads_ = 1;
  std::vector<ChunkJob> jobs_;
};

std::vector<Tensor> join_on_host(const Index& index, std::span<const Entry* const> entries, const ReadOptions& options,
                                 Task& task) {
  std::vector<size_t> sizes;
  std::vector<const ChunkFile*> files;
  for (const Entry* entry : entries) {
    const StoredPart& part = entry->parts[0];
    sizes.push_back(static_cast<size_t>(element_count(part.shape, part.dtype)) * info(part.dtype).item_size);
    for (const Chunk& chunk : part.chunks->list) files.push_back(chunk.file.get());
  }
  // Opening a file checks its size, and so that of the memory.
  std::ranges::sort(files);
  files.erase(std::unique(files.begin(), files.end()), files.end());
  ChunkFile::open_together(files);

  std::vector<StoragePtr> storages = allocate_for_read(index.path, sizes, options.memory);
  std::vector<Target> targets;
  std::vector<Tensor> tensors;
  for (size_t at = 0; at < entries.size(); ++at) {
    const StoredPart& part = entries[at]->parts[0];
    const Dims& shape = part.chunks->shape;
    targets.push_back(
        {entries[at], part.chunks.get(), {storages[at], part.dtype, shape, contiguous_strides(shape), 0}});
    tensors.emplace_back(storages[at], part.dtype, part.shape, contiguous_strides(part.shape), 0);
    if (options.raw == RawAccess::Map) count_copy(sizes[at]);
  }
  Joiner(targets, options, most_readers(index), task).run();
  return tensors;
}

}  // namespace

JoinedParts::JoinedParts(const Index& index, std::span<const size_t> positions, const ReadOptions& options,
                         Task& task) {
  std::vector<const Entry*> entries;
  for (const size_t position : positions) {
    const Entry& entry = index.entries.at(position);
    if (!entry.parts.empty() && entry.parts[0].chunks && entry.refusal.empty()) entries.push_back(&entry);
  }
  if (entries.empty()) return;
  std::vector<Tensor> tensors;
  if (options.device == kHost) tensors = join_on_host(index, entries, options, task);
  // The host holds one tensor at a time on its way to a GPU.
  for (size_t at = tensors.size(); at < entries.size(); ++at) {
    const Tensor joined = join_on_host(index, {&entries[at], 1}, {.verify = options.verify}, task)[0];
    task.total_bytes += joined.byte_length();
    tensors.push_back(cuda::copy_to(joined, options.device, task));
  }
  for (size_t at = 0; at < entries.size(); ++at) {
    tensors_[&entries[at]->parts[0]].push_back(std::move(tensors[at]));
    taken_.try_emplace(&entries[at]->parts[0], 0);
  }
}

}  // namespace tensorspan
