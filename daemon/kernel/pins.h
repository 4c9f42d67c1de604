// An instance's folder in the BPF file system, and the lock that makes one process its owner.
#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

#include "daemon/support/system.h"

namespace penstock {

struct InstanceBusy : std::runtime_error {
    using std::runtime_error::runtime_error;
};

class Pins {
public:
    // Checks the host, makes the folder and locks it. Throws InstanceBusy if another process has the lock.
    explicit Pins(const std::string &instance);
    // Removes the folder if nothing is pinned in it.
    ~Pins();

    const std::filesystem::path &folder() const { return folder_; }
    bool has(const std::string &name) const { return std::filesystem::exists(folder_ / name); }
    std::vector<std::string> names() const;

    // Empty if nothing is pinned under that name.
    Descriptor open(const std::string &name) const;
    void add(const std::string &name, int object) const;
    void remove(const std::string &name) const;
    void remove_all() const;

private:
    std::filesystem::path folder_;
    Descriptor lock_;
};

// Whether an instance has its state in the kernel, with or without a daemon. Only root can tell.
bool is_pinned(const std::string &instance);

// The pin that is made last and removed first. Without it, any others are the remains of an interrupted change.
inline const std::string settings_pin = "settings";

} // namespace penstock
