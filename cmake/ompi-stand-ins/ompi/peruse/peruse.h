// Stands in for a header that Open MPI includes but does not install. Godwit raises no PERUSE
// events.
#pragma once

using peruse_event_h = void*;
using peruse_comm_callback_f = void();
