# A script that runs in every build: -DSOURCE=FOLDER -DOUTPUT=FILE. It writes the definition of
# kCommit, and leaves the file untouched if that is unchanged.
cmake_minimum_required(VERSION 3.22)

set(commit "$Format:%H$")  # git archive fills this in
if(EXISTS ${SOURCE}/.git)
  execute_process(COMMAND git rev-parse HEAD WORKING_DIRECTORY ${SOURCE}
    OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  execute_process(COMMAND git --no-optional-locks status --porcelain --untracked-files=no
    WORKING_DIRECTORY ${SOURCE} OUTPUT_VARIABLE changes ERROR_QUIET)
endif()
if(commit MATCHES "^[0-9a-f]+$")
  string(SUBSTRING ${commit} 0 10 commit)
else()
  set(commit unknown)
endif()
if(changes)
  string(APPEND commit ", modified")
endif()

file(CONFIGURE OUTPUT ${OUTPUT} @ONLY CONTENT [[
#include "tool/cli/build.hpp"

const char* const ringbench::kCommit = "@commit@";
]])
