# The point-to-point and one-sided suites, carried by openib alone.

set(messages godwit_openib_sends godwit_openib_receives)
set(transfers godwit_openib_puts godwit_openib_gets godwit_openib_atomics)
# Stock Open MPI fails these over shared memory too. It fails the named one only now and then: osc
# rdma reads the number of a peer's regions before it locks their table.
set(stock_fails beyond_stock dynamic_attach_during_access)

foreach(queues P S X)
  foreach(ranks 2 4)
    set(options NODES RANKS ${ranks} ENV ${GODWIT_EMULATOR} MCA btl openib,self ${${queues}})
    # Between them, the runs use both connection methods and both link layers.
    if(ranks EQUAL 2)
      list(APPEND options ${one_rank_a_node})
      if(NOT queues STREQUAL "X")
        list(APPEND options ${rdmacm})
      endif()
      list(APPEND options ENV VERBS_EMULATOR=roce=1)
    endif()
    godwit_mpi_test(openib.ob1.p2p.${queues}${ranks} SUITE p2p THREADS ${options} MCA ${stock}
      EXCEPT beyond_stock EXPECT ${messages} godwit_openib_gets)
    godwit_mpi_test(openib.ob1.onesided.${queues}${ranks} SUITE onesided ${options} MCA ${stock}
      EXCEPT ${stock_fails} EXPECT ${transfers})
    if(TARGET mca_pml_godwit_cm)
      godwit_mpi_test(openib.cm.p2p.${queues}${ranks} SUITE p2p THREADS ${options}
        MCA pml godwit_cm godwit_use_shm 0 EXPECT ${messages} godwit_p2p_messages godwit_p2p_shm=0)
      godwit_mpi_test(openib.cm.onesided.${queues}${ranks} SUITE onesided ${options}
        MCA pml godwit_cm osc rdma,sm godwit_use_shm 0
        EXCEPT ${stock_fails} EXPECT ${transfers} godwit_p2p_messages godwit_p2p_shm=0)
    endif()
  endforeach()
endforeach()

# Soft-RoCE. The guest is slow, so each suite meets each kind of queue and each method once.
foreach(run "p2p;P;udcm" "p2p;S;rdmacm" "onesided;P;rdmacm" "onesided;S;udcm")
  list(JOIN run . name)
  list(POP_FRONT run suite queues method)
  godwit_guest_mpi_test(openib.${name} SUITE ${suite} RANKS 2 SHARED_NET
    MCA btl openib,self ${stock} ${one_rank_a_node} ${${queues}} ${${method}}
    ONLY representative EXCEPT beyond_stock EXPECT ${messages} godwit_openib_gets)
endforeach()
