# What `cmake --install` and `cpack` deliver (docs/install.md). The layout is fixed, because the
# executable finds its MPI module, and ringbenchConfig.cmake the rest, relative to themselves.
include(CMakePackageConfigHelpers)

install(TARGETS ringbench DESTINATION bin)
if(TARGET ringbench-mpi)
  install(TARGETS ringbench-mpi DESTINATION lib/ringbench)
endif()

install(FILES README.md CHANGELOG.md DESTINATION share/doc/ringbench OPTIONAL)
install(DIRECTORY docs schema configs DESTINATION share/doc/ringbench OPTIONAL)
# A sweep in the checkout writes its JSON into this folder too.
install(DIRECTORY results DESTINATION share/doc/ringbench OPTIONAL FILES_MATCHING PATTERN "*.md")

function(ringbench_install_completion shell name folder)
  install(CODE "
    execute_process(COMMAND \"$<TARGET_FILE:ringbench>\" completion ${shell}
      OUTPUT_VARIABLE script COMMAND_ERROR_IS_FATAL ANY)
    message(STATUS \"Installing: \$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${folder}/${name}\")
    file(WRITE \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${folder}/${name}\" \"\${script}\")
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES \"\${CMAKE_INSTALL_PREFIX}/${folder}/${name}\")")
endfunction()
if(NOT CMAKE_CROSSCOMPILING)
  ringbench_install_completion(bash ringbench share/bash-completion/completions)
  ringbench_install_completion(zsh _ringbench share/zsh/site-functions)
  ringbench_install_completion(fish ringbench.fish share/fish/vendor_completions.d)
endif()

# The library: its archives in the order of linking, and the headers that its own ones lead to.
set(archives ringbench_core ringbench_cpu_kernels)
if(RINGBENCH_HAS_CUDA)
  list(APPEND archives ringbench_cuda_kernels)
endif()
install(TARGETS ${archives} DESTINATION lib/ringbench)

# They include one another by relative paths, so a program's own headers cannot stand in for them.
set(pending tool/run/ring_attention.hpp tool/run/tree_attn_decode.hpp tool/problem/errors.hpp
  tool/transport/nccl_transport.hpp tool/transport/shm_transport.hpp)
set(headers "")
while(pending)
  list(POP_FRONT pending header)
  if(NOT header IN_LIST headers)
    list(APPEND headers ${header})
    cmake_path(GET header PARENT_PATH folder)
    install(FILES ${header} DESTINATION include/ringbench/${folder})
    file(STRINGS ${header} lines REGEX "^#include \"")
    foreach(line IN LISTS lines)
      string(REGEX REPLACE "^#include \"([^\"]*)\".*" "\\1" included "${line}")
      cmake_path(SET included NORMALIZE ${folder}/${included})
      if(NOT EXISTS ${PROJECT_SOURCE_DIR}/${included})
        message(FATAL_ERROR "${header} is installed, so this needs a relative path: ${line}")
      endif()
      list(APPEND pending ${included})
    endforeach()
  endif()
endwhile()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})

configure_file(cmake/ringbenchConfig.cmake.in package/ringbenchConfig.cmake @ONLY)
write_basic_package_version_file(package/ringbenchConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION lib/cmake/ringbench)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_FILE_NAME ringbench-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
  if(RINGBENCH_HAS_CUDA)
    string(APPEND CPACK_PACKAGE_FILE_NAME -cuda${CUDAToolkit_VERSION_MAJOR})
  endif()
  include(CPack)
endif()
