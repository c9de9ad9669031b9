# An application's own project, which links an installed Godwit.
cmake_minimum_required(VERSION 3.25)
project(Consumer C)
find_package(MPI REQUIRED)
find_package(Godwit 0.1 REQUIRED)
add_executable(served ../../cli/served.c)
target_link_libraries(served PRIVATE MPI::MPI_C Godwit::godwit)
