// Loads each program of a BPF object, and prints its share of the stack and of the verifier's budget, or why it was
// rejected. Fails if either leaves too little room for the next change.
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/utsname.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

namespace {

constexpr double VERIFIER_BUDGET = 1'000'000; // instructions
constexpr double BUDGET_SHARE_MAX = 0.6;
constexpr int STACK_BYTES_MAX = 448;         // of 512
constexpr std::size_t LOG_BYTES = 512 << 20; // before Linux 6.4, a log that overflows loses its end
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

using Code = std::span<const bpf_insn>;

// Where the function begins that the instruction at `at` calls, or hands to a helper.
std::optional<std::size_t> callee(Code code, std::size_t at) {
    const bpf_insn &insn = code[at];
    const bool calls = (insn.code == (BPF_JMP | BPF_CALL) && insn.src_reg == BPF_PSEUDO_CALL) ||
                       (insn.code == (BPF_LD | BPF_IMM | BPF_DW) && insn.src_reg == BPF_PSEUDO_FUNC);
    return calls ? std::optional(at + insn.imm + 1) : std::nullopt;
}

// How far below the frame pointer the instruction at `at` reaches, or takes an address.
int reach(Code code, std::size_t at) {
    const bpf_insn &insn = code[at];
    if (insn.src_reg != BPF_REG_10 && insn.dst_reg != BPF_REG_10) return 0;
    if (BPF_CLASS(insn.code) != BPF_ALU64) return -insn.off;
    const auto adds_to_copy = [&](const bpf_insn &later) { return later.dst_reg == insn.dst_reg; };
    return -std::ranges::find_if(code.subspan(at + 1), adds_to_copy)->imm;
}

// The stack of the deepest chain of calls from the function at `start`, with each frame rounded up as Linux 6.1 does.
// Kernels differ in what their logs say of it, so it is read from the code.
int stack_depth(Code code, const std::set<std::size_t> &starts, std::size_t start) {
    int frame = 1, deepest = 0;
    for (std::size_t at = start; at < *starts.upper_bound(start); at++) {
        frame = std::max(frame, reach(code, at));
        if (const auto called = callee(code, at)) deepest = std::max(deepest, stack_depth(code, starts, *called));
    }
    return (frame + 31) / 32 * 32 + deepest;
}

int stack_depth(const bpf_program *loaded) {
    const Code code(bpf_program__insns(loaded), bpf_program__insn_cnt(loaded));
    std::set<std::size_t> starts{0, code.size()};
    for (std::size_t at = 0; at < code.size(); at++) starts.insert(callee(code, at).value_or(0));
    return stack_depth(code, starts, 0);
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
    const double share = info.verified_insns / VERIFIER_BUDGET;
    const int stack = stack_depth(chosen);
    const bool has_room = share <= BUDGET_SHARE_MAX && stack <= STACK_BYTES_MAX;
    std::printf("%-24s %12zu %6d %7.1f%% %8.1f%s\n", bpf_program__name(chosen), info.xlated_prog_len / sizeof(bpf_insn),
                stack, 100 * share, taken.count(), has_room ? "" : "  over 448 bytes of stack or 60% of the budget");
    return has_room;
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
    std::printf("Linux %s\n%-24s %12s %6s %8s %8s\n", system.release, "program", "instructions", "stack", "budget",
                "seconds");
    bool all_loaded = true;
    for (std::size_t index = 0; index < programs_of(object).size(); index++) all_loaded &= report(argv[1], index);
    return all_loaded ? 0 : 1;
}
