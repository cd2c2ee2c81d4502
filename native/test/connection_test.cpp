#include <gtest/gtest.h>

#include "core/connection/host_connection.h"
#include "core/connection/listener.h"
#include "core/connection/names.h"
#include "core/connection/worker_connection.h"
#include "core/os/wait.h"
#include "link_support.h"

namespace tensorspan {
namespace {

std::span<const std::byte> text_bytes(std::string_view text) { return std::as_bytes(std::span(text)); }

bool has_input_soon(int descriptor) { return os::wait({descriptor}, 20); }

class PairedConnection : public testing::Test {
 protected:
  void SetUp() override {
    auto [ours, theirs] = HostConnection::pair();
    host = std::move(ours);
    control = std::make_shared<WorkerControlSocket>(std::move(theirs), WorkerControlSocket::Origin::Inherited);
  }

  std::unique_ptr<WorkerConnection> shake_hands() {
    host->offer();
    return WorkerConnection::accept(control);
  }

  std::unique_ptr<HostConnection> host;
  std::shared_ptr<WorkerControlSocket> control;
};

TEST_F(PairedConnection, WakesEachSideForAFrameAndSharesTheStatus) {
  const auto worker = shake_hands();
  ASSERT_TRUE(worker->arm());
  host->ring().send({}, text_bytes("call"));
  EXPECT_TRUE(has_input_soon(worker->own_wake_signal().waiting_end()));
  EXPECT_EQ(worker->ring().receive()->size(), 4U);
  ASSERT_TRUE(host->ring().request_wake());
  EXPECT_TRUE(worker->post({}, text_bytes("reply")));
  EXPECT_TRUE(has_input_soon(host->own_wake_signal().waiting_end()));
  EXPECT_EQ(host->ring().receive()->size(), 5U);

  worker->status().set_running(7);
  worker->status().set_last_started(9);
  host->status().count_cancel();
  EXPECT_EQ(host->status().running(), 7U);
  EXPECT_EQ(host->status().last_started(), 9U);
  EXPECT_EQ(worker->status().cancels_sent(), 1U);

  EXPECT_TRUE(worker->status().claim(10));
  EXPECT_EQ(host->status().raise_ahead_mark(12), 10U);
  EXPECT_FALSE(worker->status().claim(11));
  EXPECT_FALSE(worker->status().claim(12));
  EXPECT_TRUE(worker->status().claim(13));
}

TEST_F(PairedConnection, DeliversInOrderMoreControlMessagesThanTheSocketHolds) {
  constexpr size_t kMessages = 20000;
  const auto worker = shake_hands();
  for (size_t sent = 0; sent < kMessages; ++sent) host->control().send(text_bytes(std::to_string(sent)));
  for (size_t received = 0; received < kMessages;) {
    ASSERT_TRUE(has_input_soon(control->descriptor()));
    const auto messages = control->receive_messages();
    for (const std::string& message : messages.value()) ASSERT_EQ(message, std::to_string(received++));
  }
  host->control().stop_sending();
  EXPECT_FALSE(control->receive_messages());
}

TEST_F(PairedConnection, RefusesAControlMessageThatIsTooLong) {
  const auto worker = shake_hands();
  host->control().send(text_bytes(std::string(wire::kMaxControlMessage, 'x')));
  EXPECT_THROW(control->receive_messages(), Error);
}

TEST_F(PairedConnection, WakesTheHostForReportsAndKeepsTheFirstAndTheLatest) {
  control->report("first");
  EXPECT_TRUE(has_input_soon(host->own_wake_signal().waiting_end()));
  EXPECT_TRUE(host->control().has_news());
  control->report("second");
  control->report("third");
  control->close();
  const HostControlSocket::Reports reports = host->control().read_reports();
  EXPECT_EQ(reports.greeting, "first");
  EXPECT_EQ(reports.latest, "third");
  EXPECT_TRUE(reports.has_ended);
}

TEST_F(PairedConnection, IsRefusedWithoutItsDescriptorsAndNotMadeOnceTheHostHasGone) {
  host->control().send_descriptors({});
  EXPECT_THROW(WorkerConnection::accept(control), Error);
  host.reset();
  EXPECT_EQ(WorkerConnection::accept(control), nullptr);
}

TEST(Listener, HoldsAndListsItsNameUntilItIsDestroyed) {
  const std::string name = "native test/" + std::to_string(os::random_id());
  auto listener = Listener::open(name);
  ASSERT_TRUE(listener);
  EXPECT_FALSE(Listener::open(name));
  EXPECT_EQ(std::ranges::count(served_names(), name), 1);
  EXPECT_FALSE(listener->accept());

  const auto host = std::get<0>(HostConnection::dial(name));
  EXPECT_EQ(host->server_process(), os::process_id());
  host->offer();
  EXPECT_TRUE(WorkerConnection::accept(listener->accept())->link().is_independent());

  listener.reset();
  EXPECT_EQ(std::get<os::DialFailure>(HostConnection::dial(name)), os::DialFailure::Absent);
  EXPECT_EQ(std::ranges::count(served_names(), name), 0);
  EXPECT_TRUE(Listener::open(name));
}

TEST(ServerNames, AreTextWithNoControlCharacters) {
  for (const char* name : {"a", "mod\u00e8le \u00a0/.."}) EXPECT_TRUE(is_server_name(name)) << name;
  for (const char* name : {"", "a\nb", "\x7f", "\xc2\x85", "\xed\xa0\x80"}) EXPECT_FALSE(is_server_name(name)) << name;
  EXPECT_TRUE(to_local_name(random_server_name()).label.empty());
}

}  // namespace
}  // namespace tensorspan
