// The libraries' headers that most files use, compiled once. Each file still includes what it needs: clang-tidy reads it
// without this.
#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <functional>
#include <future>
#include <iostream>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <sstream>
#include <string>
#include <thread>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#ifdef PRECOMPILE_FOR_TESTS
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#endif
