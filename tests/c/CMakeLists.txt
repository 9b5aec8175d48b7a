find_library(cmocka_LIBRARY cmocka REQUIRED)

foreach(name adoption core data growth job_json kernels log protocol replication_log security session share simulation staging summary sweep text transcript yaml)
  add_executable(test_${name} test_${name}.c)
  target_link_libraries(test_${name} PRIVATE gang_launcher gang_library_objects ${cmocka_LIBRARY})
  add_test(NAME ${name} COMMAND test_${name})
endforeach()
target_sources(test_adoption PRIVATE rig.c)
target_sources(test_core PRIVATE rig.c)
target_sources(test_growth PRIVATE rig.c)
target_sources(test_simulation PRIVATE rig.c world.c)
target_sources(test_sweep PRIVATE rig.c)

# One program, run as every rank of real jobs. Its argument has a letter for each rank: those with
# "s" share memory, and those with "t" stand alone, as if on hosts of their own.
add_executable(test_collectives test_collectives.c)
target_link_libraries(test_collectives PRIVATE gang_launcher gang_library_objects ${cmocka_LIBRARY})
foreach(layout s ss sss sssss tt ttt ttttt stst tsstts tsttstt)
  string(LENGTH ${layout} ranks)
  add_test(NAME collectives_${layout} COMMAND gangline run -n ${ranks} --run-timeout 5m --
                                              $<TARGET_FILE:test_collectives> ${layout})
  set_tests_properties(collectives_${layout} PROPERTIES
                       ENVIRONMENT GANGLINE_HOME=${CMAKE_BINARY_DIR}/home)
endforeach()

add_executable(test_gpus test_gpus.c)
target_link_libraries(test_gpus PRIVATE gang_launcher gang_library_objects stand_in_nccl stand_in_cuda ${cmocka_LIBRARY})
foreach(layout ss sts tttt)
  string(LENGTH ${layout} ranks)
  add_test(NAME gpus_${layout} COMMAND gangline run -n ${ranks} --run-timeout 5m --encrypt=false --
                                       $<TARGET_FILE:test_gpus> ${layout})
  set_tests_properties(gpus_${layout} PROPERTIES ENVIRONMENT GANGLINE_HOME=${CMAKE_BINARY_DIR}/home)
endforeach()

# Without the fuzzer's own build, this is only compiled, so that it does not go stale.
add_library(fuzz_targets OBJECT ../fuzz/targets.c)
if(GANGLINE_FUZZ)
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzz_targets gang_launcher gang_library_objects)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer LINKER:--wrap=gang_webhdfs_ask,--wrap=gang_webhdfs_begin)
endif()
