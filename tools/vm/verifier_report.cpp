// Loads each program of a BPF object, and prints its share of the verifier's budget or why it was rejected.
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/utsname.h>

#include <chrono>
#include <cstdio>
#include <memory>
#include <string>
#include <vector>

namespace {

constexpr double VERIFIER_BUDGET = 1'000'000; // instructions
constexpr std::size_t LOG_BYTES = 512 << 20;  // before Linux 6.4, a log that overflows loses its end
constexpr std::size_t LOG_BYTES_SHOWN = 6000;

using Object = std::unique_ptr<bpf_object, decltype(&bpf_object__close)>;

Object open_object(const char *path) { return {bpf_object__open(path), bpf_object__close}; }

std::vector<bpf_program *> programs_of(const Object &object) {
    std::vector<bpf_program *> programs;
    bpf_program *program = nullptr;
    bpf_object__for_each_program(program, object.get()) programs.push_back(program);
    return programs;
}

void print_end_of(std::string_view log) {
    if (log.size() > LOG_BYTES_SHOWN) log.remove_prefix(log.find('\n', log.size() - LOG_BYTES_SHOWN) + 1);
    std::fwrite(log.data(), 1, log.size(), stdout);
}

// Loads one program alone, so that the others are reported even if it is rejected.
bool report(const char *path, std::size_t index) {
    const Object object = open_object(path);
    const auto programs = programs_of(object);
    bpf_program *chosen = programs[index];
    for (bpf_program *program : programs) bpf_program__set_autoload(program, program == chosen);
    const auto log = std::make_unique_for_overwrite<char[]>(LOG_BYTES);
    log[0] = '\0';
    bpf_program__set_log_buf(chosen, log.get(), LOG_BYTES);

    const auto began = std::chrono::steady_clock::now();
    if (bpf_object__load(object.get()) != 0) {
        print_end_of(log.get());
        std::printf("%-24s rejected\n", bpf_program__name(chosen));
        return false;
    }
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - began;

    bpf_prog_info info{};
    __u32 size = sizeof info;
    if (bpf_obj_get_info_by_fd(bpf_program__fd(chosen), &info, &size) != 0) return false;
    std::printf("%-24s %12zu %10u %7.1f%% %8.1f\n", bpf_program__name(chosen), info.xlated_prog_len / sizeof(bpf_insn),
                info.verified_insns, 100 * info.verified_insns / VERIFIER_BUDGET, taken.count());
    return true;
}

} // namespace

int main(int argc, char **argv) {
    const Object object = argc == 2 ? open_object(argv[1]) : Object(nullptr, bpf_object__close);
    if (!object) {
        std::fputs("usage: verifier-report OBJECT\n", stderr);
        return 2;
    }
    utsname system{};
    uname(&system);
    std::printf("Linux %s\n%-24s %12s %10s %8s %8s\n", system.release, "program", "instructions", "verified", "budget",
                "seconds");
    bool all_loaded = true;
    for (std::size_t index = 0; index < programs_of(object).size(); index++) all_loaded &= report(argv[1], index);
    return all_loaded ? 0 : 1;
}
