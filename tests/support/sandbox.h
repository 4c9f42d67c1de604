// Private mount, network and process namespaces, so that a test leaves nothing behind however it ends.
#pragma once

#include "daemon/support/system.h"

namespace penstock::lab {

inline constexpr const char *SCRATCH_FOLDER = "/run/lab";

// While it lives, the thread that made it (and each thread started since) has an empty /run and /sys/fs/bpf and no
// /var/lib/penstock. Without root, making one skips the test.
class Sandbox {
public:
    Sandbox();
    Sandbox(const Sandbox &) = delete;
    ~Sandbox();

    // Whatever is started in this namespace ends with the sandbox.
    int process_namespace() const { return processes_.get(); }

private:
    void start_first_process();

    Descriptor outer_mounts_, outer_network_, outer_folder_;
    Descriptor processes_, lifeline_;
    int first_process_ = 0;
};

// Puts the calling thread in a namespace until the end of the scope. `kind` is its name in /proc/self/ns.
class Visit {
public:
    Visit(const char *kind, int destination);
    Visit(const Visit &) = delete;
    ~Visit();

private:
    Descriptor home_;
};

Descriptor current_namespace(const char *kind);

} // namespace penstock::lab
