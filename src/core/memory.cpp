#include "godwit/core/memory.hpp"

#include <unistd.h>

namespace godwit {

std::size_t page_size() { return static_cast<std::size_t>(getpagesize()); }

}  // namespace godwit
