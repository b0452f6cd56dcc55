# These need PyTorch, which `make test` installs after this file has been read.
set(test_python ${CMAKE_CURRENT_SOURCE_DIR}/run.sh ${PROJECT_BINARY_DIR}/deps/torch)
file(GLOB modules CONFIGURE_DEPENDS test_*.py)
foreach(module IN LISTS modules)
  cmake_path(GET module STEM name)
  string(REGEX REPLACE "^test_" "impl_" test ${name})
  add_pytest(${test} ${module})
  set_tests_properties(${test} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
