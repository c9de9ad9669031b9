// A program calls nothing in libgodwit, so a linker with --as-needed would drop it. The linker
// script libgodwit.so adds this object, which does.
void godwit_linked(void);

__attribute__((constructor)) static void keep_godwit_linked(void) { godwit_linked(); }
