// Private mount, network and process namespaces.
#include "tests/support/sandbox.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

namespace penstock::lab {

namespace {

namespace fs = std::filesystem;

// GoogleTest takes this exception to mean that the result is already recorded, even in a fixture's constructor.
void skip_without_root() {
    if (geteuid() == 0) return;
    [] { GTEST_SKIP() << "wire tests need root"; }();
    throw testing::AssertionException({testing::TestPartResult::kSkip, __FILE__, __LINE__, "wire tests need root"});
}

Descriptor open_folder(const fs::path &path) {
    return Descriptor(checked(open(path.c_str(), O_PATH | O_CLOEXEC), "cannot open " + path.string()));
}

void mount_fresh(const char *type, const fs::path &path) {
    checked(mount(type, path.c_str(), type, 0, "mode=755"), "cannot mount " + path.string());
}

void set_propagation(const char *path, unsigned long kind) {
    checked(mount(nullptr, path, nullptr, MS_REC | kind, nullptr), std::string("cannot isolate ") + path);
}

// Puts memory over `folder`, through which all of its folders but `hidden` still show.
void cover(const fs::path &folder, const std::string &hidden) {
    const Descriptor underneath = open_folder(folder);
    mount_fresh("tmpfs", folder);
    for (const auto &entry : fs::directory_iterator("/proc/self/fd/" + std::to_string(underneath.get()))) {
        const fs::path place = folder / entry.path().filename();
        if (place.filename() == hidden || entry.is_symlink() || !entry.is_directory()) continue;
        create_directory(place);
        checked(mount(entry.path().c_str(), place.c_str(), nullptr, MS_BIND, nullptr), "cannot show " + place.string());
    }
}

void make_private_mounts() {
    set_propagation("/", MS_PRIVATE);
    mount_fresh("tmpfs", "/run");
    mount_fresh("bpf", "/sys/fs/bpf");
    cover("/var/lib", "penstock");
    fs::create_directory(SCRATCH_FOLDER);
    fs::create_directory("/run/netns");
    // Each child process has a /proc of its own, and shares every other mount with the test.
    set_propagation("/", MS_SHARED);
    set_propagation("/proc", MS_PRIVATE);
}

void allow_many_sockets() {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

} // namespace

Descriptor current_namespace(const char *kind) {
    const std::string path = std::string("/proc/thread-self/ns/") + kind;
    return Descriptor(checked(open(path.c_str(), O_RDONLY | O_CLOEXEC), "cannot open " + path));
}

Visit::Visit(const char *kind, int destination) : home_(current_namespace(kind)) {
    checked(setns(destination, 0), std::string("cannot enter a namespace of kind ") + kind);
}

Visit::~Visit() { setns(home_.get(), 0); }

Sandbox::Sandbox()
    : outer_mounts_(current_namespace("mnt")), outer_network_(current_namespace("net")),
      outer_folder_(open_folder(".")) {
    skip_without_root();
    allow_many_sockets();
    checked(unshare(CLONE_NEWNS | CLONE_NEWNET), "cannot make namespaces (a container must be privileged)");
    make_private_mounts();
    start_first_process();
}

// The kernel kills every process of a namespace when its first one ends, which this one does when the pipe closes.
void Sandbox::start_first_process() {
    int ends[2];
    checked(pipe2(ends, O_CLOEXEC), "cannot make a pipe");
    const Descriptor watched(ends[0]);
    lifeline_ = Descriptor(ends[1]);

    const Visit restore("pid", current_namespace("pid").get());
    checked(unshare(CLONE_NEWPID), "cannot make a process namespace");
    first_process_ = checked(fork(), "cannot start the sandbox's first process");
    if (first_process_ == 0) {
        std::signal(SIGCHLD, SIG_IGN); // reaps orphans
        dup2(watched.get(), STDIN_FILENO);
        close_range(STDOUT_FILENO, ~0U, 0);
        char nothing = 0;
        _exit(read(STDIN_FILENO, &nothing, 1));
    }
    processes_ = current_namespace("pid_for_children");
}

Sandbox::~Sandbox() {
    lifeline_ = {};
    waitpid(first_process_, nullptr, 0);
    unshare(CLONE_FS); // a thread that shares its root with another cannot change mount namespace
    if (setns(outer_network_.get(), 0) || setns(outer_mounts_.get(), 0) || fchdir(outer_folder_.get()))
        ADD_FAILURE() << "cannot leave the sandbox";
}

} // namespace penstock::lab
