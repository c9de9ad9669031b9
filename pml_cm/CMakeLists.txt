godwit_plugin(mca_pml_godwit_cm
  component.cpp defaults.cpp link.cpp matcher.cpp mtl.cpp native.cpp payload.cpp receiving.cpp
  rendezvous.cpp sending.cpp)
# A small message passes through several of these files, and each call between them would show.
target_compile_options(mca_pml_godwit_cm PRIVATE -flto)
target_link_options(mca_pml_godwit_cm PRIVATE -flto=auto)
