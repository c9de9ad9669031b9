#include "godwit/mca/guard.hpp"

#include <dlfcn.h>
#include <link.h>

#include <array>

#include "godwit/mca/message.hpp"
#include "godwit/mca/ompi.hpp"

namespace godwit::mca {
namespace {

struct Expected {
  const char* symbol;
  size_t size;
};

constexpr std::array classes{
    Expected{"opal_mutex_t_class", sizeof(opal_mutex_t)},
    Expected{"opal_convertor_t_class", sizeof(opal_convertor_t)},
    Expected{"ompi_request_t_class", sizeof(ompi_request_t)},
    Expected{"ompi_communicator_t_class", sizeof(ompi_communicator_t)},
    Expected{"ompi_group_t_class", sizeof(ompi_group_t)},
    Expected{"ompi_win_t_class", sizeof(ompi_win_t)},
    Expected{"ompi_datatype_t_class", sizeof(ompi_datatype_t)},
    Expected{"ompi_op_t_class", sizeof(ompi_op_t)},
    Expected{"ompi_proc_t_class", sizeof(ompi_proc_t)},
    Expected{"ompi_message_t_class", sizeof(ompi_message_t)},
    Expected{"mca_btl_base_descriptor_t_class", sizeof(mca_btl_base_descriptor_t)},
};

constexpr std::array objects{
    Expected{"mca_btl_self", sizeof(mca_btl_base_module_t)},
    Expected{"mca_pml", sizeof(mca_pml_base_module_t)},
    Expected{"mca_part", sizeof(mca_part_base_module_t)},
    Expected{"mca_bml", sizeof(mca_bml_base_module_t)},
    Expected{"opal_process_info", sizeof(opal_process_info_t)},
};

// Both return 0 for a symbol that this installation hides or keeps in a plugin.
size_t class_size(const char* symbol) {
  const auto* type = static_cast<const opal_class_t*>(dlsym(RTLD_DEFAULT, symbol));
  return type == nullptr ? 0 : type->cls_sizeof;
}

size_t object_size(const char* symbol) {
  const void* address = dlsym(RTLD_DEFAULT, symbol);
  Dl_info library;
  void* entry = nullptr;
  if (address == nullptr || dladdr1(address, &library, &entry, RTLD_DL_SYMENT) == 0) return 0;
  return entry == nullptr ? 0 : static_cast<const ElfW(Sym)*>(entry)->st_size;
}

std::string first_difference(const auto& expectations, size_t (*measure)(const char*)) {
  for (const auto& [symbol, size] : expectations) {
    const size_t found = measure(symbol);
    if (found != 0 && found != size) return text(symbol, " has ", found, " bytes, not ", size);
  }
  return {};
}

std::string find_mismatch() {
  const std::string built_for =
      text("v", OMPI_MAJOR_VERSION, ".", OMPI_MINOR_VERSION, ".", OMPI_RELEASE_VERSION);
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> banner{};
  int length = 0;
  PMPI_Get_library_version(banner.data(), &length);
  std::string running = banner.data();
  running.erase(std::min(running.find(','), running.size()));

  std::string difference;
  const std::string wanted = "Open MPI " + built_for;
  if (!running.starts_with(wanted) || std::isdigit(running[wanted.size()]) != 0) {
    difference = "the versions differ";
  }
  if (difference.empty()) difference = first_difference(classes, class_size);
  if (difference.empty()) difference = first_difference(objects, object_size);
  if (difference.empty()) return {};
  return text("this Godwit was built for Open MPI ", built_for, " in " GODWIT_OMPI_PREFIX,
              ", but the job runs on another installation, ", running, " (", difference,
              "). Its components stay unloaded: build Godwit again with that installation's mpicc");
}

}  // namespace

const std::string& layout_mismatch() {
  static const auto* const mismatch = new std::string{find_mismatch()};
  return *mismatch;
}

}  // namespace godwit::mca
