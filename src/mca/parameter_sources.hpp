// Open MPI reveals a parameter only once it is registered. Godwit also needs those of frameworks
// that open later, and those that nothing registers because they are misspelt.
#pragma once

#include <map>
#include <string>

namespace godwit::mca {

struct GivenParameter {
  std::string value;
  bool from_system;  // Set in the installation's own parameter file, not by the user.
};

/// Every parameter set in the environment (as mpirun --mca does) or in a parameter file.
[[nodiscard]] const std::map<std::string, GivenParameter, std::less<>>& given_parameters();

}  // namespace godwit::mca
