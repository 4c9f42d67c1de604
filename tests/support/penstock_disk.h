// A small file system for the daemon's state, which a test can fill or make read-only. Use it inside a Lab.
#pragma once

#include <fcntl.h>
#include <sys/mount.h>

#include <filesystem>

#include "daemon/support/system.h"

namespace penstock::lab {

class StateDisk {
public:
    explicit StateDisk(std::filesystem::path folder = "/var/lib/penstock") : folder_(std::move(folder)) {
        std::filesystem::create_directories(folder_);
        checked(::mount("tmpfs", folder_.c_str(), "tmpfs", 0, "size=4m"), "cannot mount the state disk");
    }

    void fill() const {
        const Descriptor filler(
            checked(::open((folder_ / "filler").c_str(), O_WRONLY | O_CREAT | O_APPEND, 0600), "open"));
        const std::string page(4096, 'x');
        while (::write(filler.get(), page.data(), page.size()) > 0) continue;
    }

    // No file on it may be open for writing.
    void make_read_only() const { remount(MS_RDONLY); }

    void recover() const {
        remount(0);
        std::filesystem::remove(folder_ / "filler");
    }

private:
    void remount(unsigned long flags) const {
        checked(::mount(nullptr, folder_.c_str(), nullptr, MS_REMOUNT | flags, nullptr),
                "cannot remount the state disk");
    }

    std::filesystem::path folder_;
};

} // namespace penstock::lab
