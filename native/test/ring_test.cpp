#include "core/ring/ring.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <random>
#include <thread>

#include "core/os/features.h"
#include "core/os/wait.h"
#include "core/ring/early_waker.h"
#include "core/ring/spinner.h"

namespace tensorspan {
namespace {

using Bytes = std::vector<std::byte>;
using std::chrono::microseconds;

constexpr size_t kCapacity = 4096;

/// Frame `index` of the sequence for `seed`: mostly small, some near the ring's size, and some several times it.
Bytes frame_for(uint32_t seed, uint32_t index) {
  std::minstd_rand random(seed * 1000003 + index + 1);
  random.discard(2);
  const size_t most = index % 50 == 0 ? 5 * kCapacity : index % 7 == 0 ? kCapacity : 64;
  Bytes frame(random() % (most + 1));
  for (std::byte& byte : frame) byte = static_cast<std::byte>(random());
  return frame;
}

os::WakeSignal copy_of(const os::WakeSignal& signal) {
  return os::WakeSignal(os::duplicate(signal.waiting_end()), os::duplicate(signal.sending_end()));
}

struct Pair {
  SegmentPtr memory = Ring::create_memory(kCapacity);
  os::WakeSignal host_signal = os::WakeSignal::create_as_stream();
  os::WakeSignal worker_signal = os::WakeSignal::create();
  Ring host{memory, Ring::Side::Host, copy_of(worker_signal)};
  Ring worker{memory, Ring::Side::Worker, copy_of(host_signal)};
};

bool wakes(const os::WakeSignal& signal, int milliseconds) {
  const bool was_sent = os::wait({signal.waiting_end()}, milliseconds / 1000.0);
  signal.clear();
  return was_sent;
}

/// Sends `count` frames and receives as many, dawdling at random. It wakes only by its signal, so a lost wake-up fails.
const char* converse(Ring& ring, const os::WakeSignal& signal, uint32_t own_seed, uint32_t peer_seed, uint32_t count) {
  std::minstd_rand random(own_seed);
  Spinner spinner(Ring::Side::Host);
  uint32_t sent = 0;
  uint32_t received = 0;
  while (sent < count || received < count || !ring.flush()) {
    // Staying at most a few frames ahead makes each side run dry and sleep, as well as fill the ring.
    for (uint32_t burst = random() % 8; burst > 0 && sent < count && sent < received + 16; --burst) {
      const Bytes frame = frame_for(own_seed, sent++);
      const size_t split = random() % (frame.size() + 1);
      ring.send(std::span(frame).first(split), std::span(frame).subspan(split));
    }
    if (random() % 64 == 0) std::this_thread::sleep_for(microseconds(random() % 200));
    if (random() % 2 == 0) spinner.spin(ring);
    if (const auto frame = ring.receive()) {
      if (!std::ranges::equal(*frame, frame_for(peer_seed, received++))) return "a frame was wrong";
      continue;
    }
    if (sent < count && sent < received + 16) continue;
    const bool is_flushed = ring.flush();
    if (is_flushed && received == count) break;
    if ((is_flushed || ring.request_room()) && ring.request_wake() && !wakes(signal, 20000))
      return "a wake-up was lost";
    ring.cancel_wake();
  }
  return nullptr;
}

TEST(Ring, CarriesEveryFrameBetweenProcessesThroughWrappingFillingAndSleeping) {
  for (uint32_t seed = 1; seed <= 4; ++seed) {
    Pair pair;
    const pid_t child = fork();
    if (child == 0) _exit(converse(pair.worker, pair.worker_signal, seed + 100, seed, 10000) == nullptr ? 0 : 1);
    EXPECT_STREQ(converse(pair.host, pair.host_signal, seed, seed + 100, 10000), nullptr) << "seed " << seed;
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0) << "seed " << seed;
  }
}

// ThreadSanitizer sees only one process.
TEST(Ring, CarriesEveryFrameBetweenThreads) {
  Pair pair;
  const std::jthread worker([&] { EXPECT_STREQ(converse(pair.worker, pair.worker_signal, 2, 1, 5000), nullptr); });
  EXPECT_STREQ(converse(pair.host, pair.host_signal, 1, 2, 5000), nullptr);
}

TEST(Ring, LetsOneThreadSendWhileAnotherReceivesOnEachSide) {
  constexpr uint32_t kFrames = 1000;
  Pair pair;
  std::vector<std::jthread> threads;
  for (Ring* ring : {&pair.host, &pair.worker}) {
    threads.emplace_back([ring] {
      for (uint32_t sent = 0; sent < kFrames; ++sent) ring->send(frame_for(1, sent), {});
      while (!ring->flush()) sched_yield();
    });
    threads.emplace_back([ring] {
      for (uint32_t received = 0; received < kFrames;) {
        if (const auto frame = ring->receive()) {
          EXPECT_TRUE(std::ranges::equal(*frame, frame_for(1, received++)));
        } else {
          sched_yield();
        }
      }
    });
  }
}

TEST(Ring, DeliversOnlyWholeFramesOfAPeerKilledWhileWriting) {
  int cut_short = 0;
  for (uint32_t seed = 1; seed <= 100; ++seed) {
    Pair pair;
    const pid_t child = fork();
    if (child == 0) {
      for (uint32_t index = 0;; ++index) {
        pair.worker.send({}, frame_for(seed, index));
        while (!pair.worker.flush()) sched_yield();
      }
    }
    uint32_t received = 0;
    uint64_t whole_bytes = 0;
    const auto take = [&] {
      const auto frame = pair.host.receive();
      if (!frame) return false;
      EXPECT_TRUE(std::ranges::equal(*frame, frame_for(seed, received++))) << "seed " << seed;
      whole_bytes += sizeof(uint32_t) + frame->size();
      return true;
    };
    while (received < seed) {
      if (!take()) sched_yield();
    }
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    while (take()) {
    }
    uint64_t written = 0;
    std::memcpy(&written, pair.memory->base() + 512, sizeof written);
    if (written > whole_bytes) ++cut_short;
  }
  EXPECT_GT(cut_short, 0) << "no kill landed inside a frame";
}

TEST(Ring, WakesOnlyAReaderThatAsked) {
  Pair pair;
  const Bytes frame(10);
  pair.host.send(frame, {});
  EXPECT_FALSE(wakes(pair.worker_signal, 0));
  EXPECT_FALSE(pair.worker.request_wake());
  ASSERT_TRUE(pair.worker.receive());
  EXPECT_TRUE(pair.worker.request_wake());
  pair.host.send(frame, {});
  EXPECT_TRUE(wakes(pair.worker_signal, 0));
  pair.host.send(frame, {});
  EXPECT_FALSE(wakes(pair.worker_signal, 0));
}

TEST(Ring, RefusesCountersAndLengthsThatCannotBe) {
  Pair counters;
  const uint64_t written = kCapacity + 1;
  std::memcpy(counters.memory->base(), &written, sizeof written);
  EXPECT_THROW(counters.worker.receive(), Error);

  Pair lengths;
  lengths.host.send(Bytes(4), {});
  std::memset(lengths.memory->base() + 4096, 0xff, 4);
  EXPECT_THROW(lengths.worker.receive(), Error);

  EXPECT_THROW(Ring(Segment::create_reserved(12345), Ring::Side::Host, os::WakeSignal::create()), Error);
}

TEST(EarlyWaker, WakesOnlyASleepingPeerAndOnlyOnceForAFrame) {
  Pair pair;
  EarlyWaker waker;
  for (int frame = 0; frame < 3; ++frame) {
    waker.expect_frame(pair.host);
    EXPECT_FALSE(wakes(pair.worker_signal, 0));
    ASSERT_TRUE(pair.worker.request_wake());
    waker.expect_frame(pair.host);
    EXPECT_TRUE(wakes(pair.worker_signal, 0));
    waker.note_frame(pair.host);
    pair.host.send(Bytes(1), {});
    EXPECT_FALSE(wakes(pair.worker_signal, 0));
    EXPECT_TRUE(pair.worker.receive());
  }
}

TEST(EarlyWaker, SeldomWakesAPeerThatGoesBackToSleep) {
  Pair pair;
  EarlyWaker waker;
  unsigned early_wakes = 0;
  for (unsigned frame = 0; frame < 3 * (EarlyWaker::kSkips + 1); ++frame) {
    ASSERT_TRUE(pair.worker.request_wake());
    waker.expect_frame(pair.host);
    early_wakes += wakes(pair.worker_signal, 0);
    ASSERT_TRUE(pair.worker.request_wake());
    waker.note_frame(pair.host);
    pair.host.send(Bytes(1), {});
    EXPECT_TRUE(wakes(pair.worker_signal, 0));
    EXPECT_TRUE(pair.worker.receive());
  }
  EXPECT_EQ(early_wakes, 3U);
}

TEST(Spinner, SpinsLessAndLessOftenForAPeerThatIsSlow) {
  Pair pair;
  Spinner spinner(Ring::Side::Host);
  for (int wait = 0; wait < 1000; ++wait) EXPECT_FALSE(spinner.spin(pair.host));
  EXPECT_LE(spinner.misses(), 16U);
  pair.worker.send(Bytes(1), {});
  EXPECT_TRUE(spinner.spin(pair.host));
}

TEST(Spinner, NeverSpinsOnOneCore) {
  if (!os::has(os::Feature::CoreAffinity)) GTEST_SKIP() << "This backend counts all of the machine's cores.";
  Pair pair;
  std::thread([&] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    Spinner spinner(Ring::Side::Host);
    EXPECT_FALSE(spinner.spin(pair.host));
    EXPECT_EQ(spinner.misses(), 0U);
  }).join();
}

}  // namespace
}  // namespace tensorspan
