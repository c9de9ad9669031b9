# Every failure that the emulator injects, and every bad setting, ends in recovery or a clear error.

# outcome(NAME succeeds|fails PATTERN EMULATOR_SETTINGS [MCA_NAME VALUE]...)
function(outcome name wanted pattern settings)
  godwit_mpi_command(command SUITE openib RANKS 2 ONLY mixed_traffic
    MCA ${stock} btl openib,self ${ARGN} ENV ${GODWIT_EMULATOR} VERBS_EMULATOR=${settings})
  register_outcome(${name} ${wanted} "${pattern}" ${command})
endfunction()

# steps_aside(NAME PATTERN EMULATOR_SETTINGS [MCA_NAME VALUE]...): the job runs over shared memory.
function(steps_aside name pattern settings)
  godwit_mpi_command(command SUITE p2p RANKS 2 ONLY null_process EXPECT godwit_openib_sends=0
    MCA ${stock} btl openib,sm,self ${ARGN} ENV ${GODWIT_EMULATOR} VERBS_EMULATOR=${settings})
  register_outcome(${name} succeeds "${pattern}" ${command})
endfunction()

function(register_outcome name wanted pattern)
  add_test(NAME openib.failure.${name}
    COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/expect-outcome" ${wanted} "${pattern}" ${ARGN})
  set_tests_properties(openib.failure.${name} PROPERTIES LABELS "mpi;openib")
endfunction()

steps_aside(no_device "" devices=0)
steps_aside(open_device "" fail_open_device=1+)
steps_aside(allow_ib "" devices=1 btl_openib_allow_ib 0)
steps_aside(port_down "no port is active .emu0:1" port_down=1)
steps_aside(missing_port "names mlx5_0, but this node's ports are emu0:1" devices=1
  btl_openib_if_include mlx5_0)
foreach(call alloc_pd create_cq create_srq reg_mr)
  steps_aside(${call} "steps aside: ibv_${call} failed on emu0:1" fail_${call}=1)
endforeach()
steps_aside(open_xrcd "steps aside: ibv_open_xrcd failed" fail_open_xrcd=1 ${X})
steps_aside(few_completions "completion entries.*use fewer buffers" max_cqe=512)

set(small_queues btl_openib_receive_queues P,128,4:S,4096,4:S,65536,2)
outcome(small_limits succeeds "" max_inline=0,max_sge=1,max_qp_wr=8,max_cqe=64,max_message=65536
  ${small_queues})
outcome(awkward_timing succeeds "" delay_us=300,short_polls=1,connect_delay_us=5000 ${small_queues})
outcome(lost_datagrams succeeds "" lose_datagrams=40,repeat_datagram=2+,connect_delay_us=2000)
outcome(lost_datagrams_xrc succeeds "" lose_datagrams=40,repeat_datagram=2+,xrcd_race=1 ${X})
outcome(full_send_queue succeeds "" full_send_queue=12,empty_srq=3,rank=1,full_send_queue=13)
outcome(no_datagrams succeeds "" roce=1,fail_create_qp=2)
outcome(pinning_limit succeeds "cannot pin 300000 bytes, so large messages are copied"
  max_registered=1300000 ${small_queues})
outcome(rdmacm_crossing succeeds "" roce=1,connect_delay_us=5000 ${rdmacm})
outcome(rdmacm_retries succeeds "" roce=1,cm_address_error=1,cm_route_error=1,cm_reject=1,cm_unreachable=2
  ${rdmacm})
outcome(old_parameters succeeds "" devices=2,roce=1 btl_openib_if_exclude emu0:1 btl_openib_gid_index 1
  btl_openib_mtu 1024 btl_openib_ib_timeout 22 btl_openib_ib_service_level 3 btl_openib_pkey 0xffff
  btl_openib_eager_limit 4k btl_openib_use_eager_rdma 0 btl_openib_want_fork_support 1)

set(peer "cannot reach rank [01] on .* through emu0:1")
outcome(create_qp fails "ibv_create_qp failed on emu0:1" rank=1,fail_create_qp=3+)
outcome(modify_qp fails "ibv_modify_qp failed on emu0:1" rank=1,fail_modify_qp=5+)
outcome(create_ah fails "${peer}: ibv_create_ah failed" fail_create_ah=1+)
outcome(send_buffers succeeds "short of send buffers.*ibv_reg_mr failed" fail_reg_mr=12+)
outcome(silent_handshake fails "${peer}: no answer to 3 requests" lose_datagrams=100
  btl_openib_connect_udcm_max_retry 2)
outcome(rdmacm_unreachable fails "${peer}: rdmacm gave up after 2 attempts: .*UNREACHABLE"
  roce=1,cm_unreachable=1+ ${rdmacm} btl_openib_connect_rdmacm_retry_count 1)
outcome(rdmacm_disconnect succeeds "" roce=1,cm_disconnect=1,patience_ms=100 ${rdmacm})
outcome(silence fails "${peer}: status 12.*has died" patience_ms=100,rank=0,silence=9)
outcome(death fails "signal 9|${peer}" patience_ms=100,rank=1,death=9)
outcome(no_buffer fails "${peer}: status 13.*ib_rnr_retry" rank=0,empty_srq=3 btl_openib_ib_rnr_retry 1)
outcome(short_receive fails "emu0:1: .*(status [19],|adapter reports)" short_receive=3)
outcome(stale_lkey fails "${peer}: status 4" rank=0,stale_lkey=3)
outcome(stale_rkey fails "${peer}: (status 10|the adapter)" rank=0,stale_rkey=3)
outcome(misaligned_atomic fails "${peer}: (status 9|the adapter)" rank=0,misaligned_atomic=2)
outcome(wrong_srqn fails "${peer}: (status 9|the adapter)" rank=0,wrong_srqn=4 ${X})
outcome(cq_overrun fails "failed on emu0:1" rank=0,cq_overrun=9)
outcome(qp_fatal fails "${peer}" patience_ms=100,rank=0,qp_fatal=9)
outcome(port_error fails "${peer}: status 12" patience_ms=100,rank=0,port_error=9)
outcome(device_fatal fails "emu0:1" patience_ms=100,rank=0,device_fatal=9)

outcome(bad_queues fails "queue 2.*X cannot be mixed" devices=1
  btl_openib_receive_queues S,4096,16:X,65536,16)
outcome(no_xrc fails "emu0 has no XRC. write S" xrc=0 ${X})
outcome(xrc_with_rdmacm fails "allow udcm, which X queues need" devices=1 ${X} ${rdmacm})
outcome(eager_limit fails "eager_limit is 131072, but the field size" devices=1
  btl_openib_eager_limit 128k)
outcome(gid_index fails "gid_index is .9.. make it a number from 0 to 1" roce=1 btl_openib_gid_index 9)

# These need a third rank, a program that uses no atomics, and a shell's limit.
godwit_mpi_command(command SUITE openib RANKS 3 ONLY mixed_traffic MCA ${stock} btl openib,self ${X}
  ENV ${GODWIT_EMULATOR} VERBS_EMULATOR=vanish_target=1+)
register_outcome(vanish_target fails "cannot accept a connection: ibv_open_qp failed" ${command})
godwit_mpi_command(command SUITE onesided NODES ONLY put,get,fetch_and_op ARGS --flavor=create_malloc
  MCA ${stock} btl openib,self ENV ${GODWIT_EMULATOR} VERBS_EMULATOR=atomics=0
  EXPECT godwit_openib_sends godwit_openib_atomics=0)
register_outcome(no_atomics succeeds "" ${command})
godwit_mpi_command(command SUITE p2p RANKS 2 ONLY null_process MCA ${stock} btl openib,sm,self
  ENV ${GODWIT_EMULATOR} VERBS_EMULATOR=max_registered=65536)
register_outcome(locked_memory succeeds "may lock only 64 KiB.*ulimit -l unlimited"
  prlimit --memlock=65536 ${command})
