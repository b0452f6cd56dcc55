# Writes `output`, a C++ file that holds every configs/FOLDER/NAME.json
# (tool/formats/configs/embedded.hpp).
function(ringbench_embed_configs output)
  file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/configs/*/*.json)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(entries "")
  foreach(file IN LISTS files)
    cmake_path(GET file STEM LAST_ONLY name)
    cmake_path(GET file PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    file(READ ${file} content)
    string(APPEND entries "  {\"${folder}\", \"${name}\", R\"json(${content})json\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${output} @ONLY CONTENT [[
#include "tool/formats/configs/embedded.hpp"

static constexpr ringbench::EmbeddedFile kFiles[] = {
@entries@};

std::span<const ringbench::EmbeddedFile> ringbench::embedded_files() { return kFiles; }
]])
endfunction()

# Has the build write `output`, a C++ file that holds the Python that a rank runs.
function(ringbench_embed_python output)
  set(folder ${PROJECT_SOURCE_DIR}/tool/python)
  set(script ${PROJECT_SOURCE_DIR}/cmake/embed_python.cmake)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${folder} ${folder}/ringbench_rank/*.py)
  list(TRANSFORM files PREPEND ${folder}/ OUTPUT_VARIABLE paths)
  add_custom_command(OUTPUT ${output} DEPENDS ${script} ${paths} WORKING_DIRECTORY ${folder}
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=${output} "-DFILES=${files}" -P ${script} VERBATIM)
endfunction()
