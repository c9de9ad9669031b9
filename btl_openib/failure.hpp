// What set-up code throws. Each text is written for the user.
#pragma once

#include <stdexcept>

namespace godwit::openib {

/// The adapter or the system refused something.
struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A parameter asks for what cannot be done. Running without verbs would hide the mistake.
struct BadSetting : Failure {
  using Failure::Failure;
};

}  // namespace godwit::openib
