// Stands in for a header that Open MPI includes but does not install.
#pragma once

#define OMPI_INT_2_FINT static_cast<MPI_Fint>
#define OMPI_FINT_2_INT static_cast<int>
