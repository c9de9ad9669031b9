/* GNU ld script. The object refers to the library, which --as-needed would otherwise drop. */
INPUT(godwit_anchor.o libgodwit_link.so.0)
