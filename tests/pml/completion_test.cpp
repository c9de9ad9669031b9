// Whenever a transport finishes a send, its request completes once and gives its space back once.
#include <gtest/gtest.h>

#include <thread>

#include "pml_cm/request_layer.hpp"

namespace godwit::pml {
namespace {

enum class When { inside_the_call, later, on_another_thread };

/// Keeps a copy of what it is sent, made only at the moment when it finishes.
class TestTransport {
 public:
  using Op = Operation;

  int start_send(Op& op) {
    if (refusal != MPI_SUCCESS) return refusal;
    if (when == When::inside_the_call) {
      finish(op);
    } else if (when == When::later) {
      pending_.push_back(&op);
    } else {
      join();
      thread_ = std::thread{[this, &op] { finish(op); }};
    }
    return MPI_SUCCESS;
  }
  void wait(Op& /*op*/) { finish_all(); }
  void finish_all() {
    for (Op* op : std::exchange(pending_, {})) finish(*op);
    join();
  }

  static bool send_at_once(const Call&) { return false; }
  static Shortcut send_directly(const Call&, SendMode) { return {}; }
  static Shortcut receive_directly(const Call&, ompi_status_public_t&) { return {}; }
  static int start_receive(Op&) { return MPI_ERR_UNSUPPORTED_OPERATION; }
  static int start_matched_receive(Op&, ompi_message_t**) { return MPI_ERR_UNSUPPORTED_OPERATION; }
  static int cancel_receive(Op&) { return MPI_ERR_UNSUPPORTED_OPERATION; }
  static int probe(const Call&, int&, ompi_message_t**, ompi_status_public_t&) {
    return MPI_ERR_UNSUPPORTED_OPERATION;
  }

  When when = When::later;
  int refusal = MPI_SUCCESS;
  std::vector<long> sent;

 private:
  void finish(Op& op) {
    sent.push_back(load<long>(op.call.start()));
    op.done();
  }
  void join() {
    if (thread_.joinable()) thread_.join();
  }

  std::vector<Op*> pending_;
  std::thread thread_;
};

using Layer = RequestLayer<TestTransport>;
constexpr long rounds = 50;

class Mpi : public testing::Environment {
  void SetUp() override {
    int provided = 0;
    ASSERT_EQ(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided), MPI_SUCCESS);
  }
  void TearDown() override { MPI_Finalize(); }
};
[[maybe_unused]] const auto* const mpi = testing::AddGlobalTestEnvironment(new Mpi);

class Sends : public testing::TestWithParam<std::tuple<When, SendMode>> {
 protected:
  void SetUp() override {
    transport.when = std::get<When>(GetParam());
    Layer::serve(transport, pml);
    MPI_Buffer_attach(attached_.data(), static_cast<int>(attached_.size()));
    free_places_ = count_free_places();
    references_ = references();
  }

  void TearDown() override {
    transport.finish_all();
    EXPECT_EQ(Layer::requests_in_use(), 0U);
    EXPECT_EQ(references(), references_);
    // Space that was never given back makes this smaller, and space given back twice larger.
    ASSERT_EQ(count_free_places(), free_places_);
    void* buffer = nullptr;
    int size = 0;
    MPI_Buffer_detach(static_cast<void*>(&buffer), &size);
  }

  [[nodiscard]] static SendMode mode() { return std::get<SendMode>(GetParam()); }
  [[nodiscard]] static bool buffered() { return mode() == MCA_PML_BASE_SEND_BUFFERED; }

  /// A buffered send must look complete before its transport has finished, and no other may.
  void await(MPI_Request& request) {
    if (transport.when == When::later) {
      EXPECT_EQ(REQUEST_COMPLETE(request), buffered());
      if (!buffered()) transport.finish_all();
    }
    EXPECT_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
  }

  void expect_each_round_sent_once() {
    transport.finish_all();
    ASSERT_EQ(std::ssize(transport.sent), rounds);
    for (long round = 0; round < rounds; ++round) EXPECT_EQ(transport.sent[round], round);
  }

  TestTransport transport;
  mca_pml_base_module_t pml{};
  long value = 0;

 private:
  static int references() {
    return reinterpret_cast<opal_object_t*>(MPI_COMM_SELF)->obj_reference_count;
  }

  static std::size_t count_free_places() {
    std::vector<void*> places;
    while (void* place = mca_pml_base_bsend_request_alloc_buf(sizeof(long)))
      places.push_back(place);
    for (void* place : places) mca_pml_base_bsend_request_free(place);
    return places.size();
  }

  std::array<char, rounds * (sizeof(long) + MPI_BSEND_OVERHEAD)> attached_{};
  std::size_t free_places_ = 0;
  int references_ = 0;
};

TEST_P(Sends, Blocking) {
  for (value = 0; value < rounds; ++value) {
    EXPECT_EQ(pml.pml_send(&value, 1, MPI_LONG, 0, 0, mode(), MPI_COMM_SELF), MPI_SUCCESS);
  }
  expect_each_round_sent_once();
}

TEST_P(Sends, Immediate) {
  for (value = 0; value < rounds; ++value) {
    MPI_Request request = MPI_REQUEST_NULL;
    ASSERT_EQ(pml.pml_isend(&value, 1, MPI_LONG, 0, 0, mode(), MPI_COMM_SELF, &request),
              MPI_SUCCESS);
    await(request);
  }
  expect_each_round_sent_once();
}

TEST_P(Sends, FreedWhileActive) {
  std::array<long, rounds> values{};
  for (long round = 0; round < rounds; ++round) {
    MPI_Request request = MPI_REQUEST_NULL;
    values[round] = round;
    ASSERT_EQ(pml.pml_isend(&values[round], 1, MPI_LONG, 0, 0, mode(), MPI_COMM_SELF, &request),
              MPI_SUCCESS);
    MPI_Request_free(&request);
  }
  expect_each_round_sent_once();
}

TEST_P(Sends, PersistentWithACallback) {
  MPI_Request request = MPI_REQUEST_NULL;
  ASSERT_EQ(pml.pml_isend_init(&value, 1, MPI_LONG, 0, 0, mode(), MPI_COMM_SELF, &request),
            MPI_SUCCESS);
  long completions = 0;
  for (value = 0; value < rounds; ++value) {
    request->req_complete_cb_data = &completions;
    request->req_complete_cb = [](ompi_request_t* completed) {
      ++*static_cast<long*>(completed->req_complete_cb_data);
      return 0;
    };
    ASSERT_EQ(MPI_Start(&request), MPI_SUCCESS);
    await(request);
    EXPECT_EQ(completions, value + 1);
  }
  MPI_Request_free(&request);
  expect_each_round_sent_once();
}

TEST_P(Sends, Refused) {
  transport.refusal = MPI_ERR_OTHER;
  MPI_Request request = MPI_REQUEST_NULL;
  EXPECT_EQ(pml.pml_send(&value, 1, MPI_LONG, 0, 0, mode(), MPI_COMM_SELF), MPI_ERR_OTHER);
  EXPECT_EQ(pml.pml_isend(&value, 1, MPI_LONG, 0, 0, mode(), MPI_COMM_SELF, &request),
            MPI_ERR_OTHER);
  ASSERT_EQ(pml.pml_isend_init(&value, 1, MPI_LONG, 0, 0, mode(), MPI_COMM_SELF, &request),
            MPI_SUCCESS);
  // MPI_Startall drops the result, so the request must carry it.
  MPI_Startall(1, &request);
  EXPECT_EQ(ompi_request_wait(&request, MPI_STATUS_IGNORE), MPI_ERR_OTHER);
  MPI_Request_free(&request);
}

INSTANTIATE_TEST_SUITE_P(
    EveryMode, Sends,
    testing::Combine(testing::Values(When::inside_the_call, When::later, When::on_another_thread),
                     testing::Values(MCA_PML_BASE_SEND_STANDARD, MCA_PML_BASE_SEND_BUFFERED,
                                     MCA_PML_BASE_SEND_SYNCHRONOUS, MCA_PML_BASE_SEND_READY)));

}  // namespace
}  // namespace godwit::pml
