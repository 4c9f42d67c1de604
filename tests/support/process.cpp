// A child process with its input and output.
#include "tests/support/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>

namespace penstock::lab {

namespace {

// Output goes to memory rather than a pipe, so that a talkative process never blocks.
Descriptor output_file() {
    Descriptor file(checked(memfd_create("output", MFD_CLOEXEC), "cannot make an output file"));
    checked(fcntl(file.get(), F_SETFL, O_APPEND), "cannot make an output file");
    return file;
}

std::string content_of(const Descriptor &file) {
    std::string content(checked(lseek(file.get(), 0, SEEK_END), "cannot measure a process's output"), '\0');
    checked(pread(file.get(), content.data(), content.size(), 0), "cannot read a process's output");
    return content;
}

} // namespace

std::ostream &operator<<(std::ostream &stream, const Outcome &outcome) {
    return stream << "exit status " << outcome.status << "\nstdout: " << outcome.out << "\nstderr: " << outcome.err;
}

Process::Process(const Arguments &arguments, const std::function<void()> &prepare)
    : name_(arguments.at(0)), out_(output_file()), err_(output_file()) {
    std::vector<char *> words;
    for (const std::string &argument : arguments) words.push_back(const_cast<char *>(argument.c_str()));
    words.push_back(nullptr);

    int ends[2];
    checked(pipe2(ends, O_CLOEXEC), "cannot make a pipe");
    const Descriptor childs_input(ends[0]);
    input_ = Descriptor(ends[1]);
    std::signal(SIGPIPE, SIG_IGN);

    pid_ = checked(fork(), "cannot start " + name_);
    if (pid_ == 0) {
        std::signal(SIGPIPE, SIG_DFL);
        setsid();
        dup2(childs_input.get(), STDIN_FILENO);
        dup2(out_.get(), STDOUT_FILENO);
        dup2(err_.get(), STDERR_FILENO);
        if (prepare) prepare();
        execvp(words[0], words.data());
        std::perror(words[0]);
        _exit(127);
    }
    handle_ = Descriptor(checked(syscall(SYS_pidfd_open, pid_, 0), "cannot watch " + name_));
}

Process::~Process() {
    if (!handle_ || status_) return;
    kill(-pid_, SIGKILL);
    kill(pid_, SIGKILL); // it may not lead its group yet
    waitpid(pid_, nullptr, 0);
}

bool Process::ends_within(Duration limit) {
    if (status_) return true;
    pollfd ended{.fd = handle_.get(), .events = POLLIN};
    if (TEMP_FAILURE_RETRY(poll(&ended, 1, limit / 1ms)) <= 0) return false;
    int status = 0;
    checked(waitpid(pid_, &status, 0), "cannot wait for " + name_);
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    return true;
}

bool Process::running() { return !ends_within(0s); }

void Process::signal(int number) {
    if (running()) checked(kill(pid_, number), "cannot signal " + name_);
}

void Process::write(std::string_view input) {
    while (!input.empty()) {
        const ssize_t written = ::write(input_.get(), input.data(), input.size());
        if (written < 0 && errno == EPIPE) return; // its exit status will tell
        input.remove_prefix(checked(written, "cannot write to " + name_));
    }
}

void Process::close_input() { input_ = {}; }
std::string Process::out() const { return content_of(out_); }
std::string Process::err() const { return content_of(err_); }

void Process::wait_for_output(const std::string &text) {
    const auto printed = [&] { return (out() + err()).find(text) != std::string::npos; };
    if (!eventually([&] { return printed() || !running(); }) || !printed())
        throw std::runtime_error(name_ + " never printed \"" + text + "\", only:\n" + out() + err());
}

Outcome Process::finish(Duration limit) {
    close_input();
    if (!ends_within(limit)) throw std::runtime_error(name_ + " did not end. It printed:\n" + out() + err());
    return {*status_, out(), err()};
}

Outcome Process::stop() {
    signal(SIGTERM);
    return finish();
}

} // namespace penstock::lab
