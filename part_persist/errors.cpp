#include "errors.hpp"

#include <map>
#include <mutex>

#include "godwit/mca/message.hpp"
#include "godwit/mca/ompi.hpp"

extern "C" {
#include <ompi/errhandler/errcode.h>
}

namespace godwit::part {
namespace {

struct Cause {
  int error_class;
  const char* words;
};

Cause cause_of(Fault fault) {
  switch (fault) {
    case Fault::no_partitions:
      return {MPI_ERR_ARG, "MPI_ERR_ARG: the number of partitions must be at least 1"};
    case Fault::out_of_range: return {MPI_ERR_ARG, "MPI_ERR_ARG: partition out of range"};
    case Fault::readied_twice:
      return {MPI_ERR_ARG, "MPI_ERR_ARG: partition marked ready twice in one round"};
    case Fault::inactive:
      return {MPI_ERR_REQUEST, "MPI_ERR_REQUEST: the request is inactive; call MPI_Start first"};
    case Fault::not_a_send:
      return {MPI_ERR_REQUEST, "MPI_ERR_REQUEST: MPI_Pready needs a request from MPI_Psend_init"};
    case Fault::not_a_receive:
      return {MPI_ERR_REQUEST, "MPI_ERR_REQUEST: MPI_Parrived needs a request from MPI_Precv_init"};
    case Fault::cancelled:
      return {MPI_ERR_REQUEST, "MPI_ERR_REQUEST: a partitioned request cannot be cancelled"};
    case Fault::totals_differ:
      return {MPI_ERR_TRUNCATE,
              "MPI_ERR_TRUNCATE: the partitioned send and receive differ in total size"};
    case Fault::sender_gone:
      return {
          MPI_ERR_REQUEST,
          "MPI_ERR_REQUEST: the matching partitioned send was freed without sending this round"};
    case Fault::bad_buffer:
      return {MPI_ERR_BUFFER,
              "MPI_ERR_BUFFER: the partitioned send or receive buffer is not accessible memory"};
    case Fault::cannot_register:
      return {MPI_ERR_NO_MEM,
              "MPI_ERR_NO_MEM: cannot register the partitioned buffer; raise ulimit -l"};
    case Fault::network_failed: break;
  }
  return {MPI_ERR_OTHER, "MPI_ERR_OTHER: the network failed during a partitioned transfer"};
}

/// Codes are never freed, so beyond this many the details are left out.
constexpr std::size_t most_detailed_codes = 256;

std::mutex codes_mutex;
std::map<std::string, int> codes;

}  // namespace

int error_code(Fault fault, std::string_view detail) {
  const Cause cause = cause_of(fault);
  const std::scoped_lock lock{codes_mutex};
  const bool detailed = !detail.empty() && codes.size() < most_detailed_codes;
  const std::string words = detailed ? text(cause.words, " (", detail, ")") : cause.words;
  int& code = codes[words];
  if (code == 0) {
    code = ompi_mpi_errcode_add(cause.error_class);
    ompi_mpi_errnum_add_string(code, words.c_str(), MPI_MAX_ERROR_STRING);
  }
  return code;
}

int totals_differ(std::size_t sent, std::size_t expected) {
  return error_code(Fault::totals_differ, text(sent, " bytes to send, ", expected, " to receive"));
}

void forget_error_codes() {
  const std::scoped_lock lock{codes_mutex};
  codes.clear();
}

}  // namespace godwit::part
