// The simulator reads its environment once and runs threads, so a test of either needs a new
// process. An executable that uses this header must make no CUDA call in its first process.
#pragma once

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <functional>
#include <vector>

namespace gpusim {

// Runs body(0) to body(count - 1) at once, each in a child whose failed expectations fail the test.
inline void in_processes(int count, const std::function<void(int)>& body) {
  constexpr unsigned kDeadlineSeconds = 60;
  std::fflush(nullptr);
  std::vector<pid_t> children;
  for (int index = 0; index < count; ++index) {
    children.push_back(fork());
    if (children.back() != 0) continue;
    alarm(kDeadlineSeconds);
    body(index);
    std::fflush(nullptr);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  for (const pid_t child : children) {
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
}

// An assignment is as in "NAME=value".
inline void with_environment(std::vector<std::string> assignments,
                             const std::function<void()>& body) {
  in_processes(1, [&](int) {
    for (std::string& assignment : assignments) putenv(assignment.data());
    body();
  });
}

}  // namespace gpusim
