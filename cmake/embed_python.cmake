# A script that writes OUTPUT, a C++ file that holds the Python FILES of the current folder as a zip
# archive (tool/impl/embedded_python.hpp). The fixed date makes the build reproducible.
execute_process(
  COMMAND ${CMAKE_COMMAND} -E tar cf ${OUTPUT}.zip --format=zip "--mtime=2000-01-02 UTC" ${FILES}
  COMMAND_ERROR_IS_FATAL ANY)
file(READ ${OUTPUT}.zip digits HEX)
string(REGEX REPLACE "(..)" "\\\\x\\1" archive "${digits}")

set(adapters "")
foreach(file IN LISTS FILES)
  if(file MATCHES "/adapters/([a-z][a-z0-9_]*)\\.py$")
    string(APPEND adapters "\"${CMAKE_MATCH_1}\", ")
  endif()
endforeach()

file(WRITE ${OUTPUT} "#include \"tool/impl/embedded_python.hpp\"

#include <vector>

static constexpr char kArchive[] = \"${archive}\";

std::string_view ringbench::embedded_python() { return {kArchive, sizeof kArchive - 1}; }

std::span<const std::string_view> ringbench::embedded_adapters() {
  static const std::vector<std::string_view> modules = {${adapters}};
  return modules;
}
")
