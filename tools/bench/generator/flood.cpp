// A flood of packets from the kernel's own generator: BPF_PROG_RUN with live frames.
#include <net/if.h>

#include <iostream>

#include <bpf/bpf.h>

#include "daemon/support/system.h"
#include "tools/bench/generator/generator.h"

namespace penstock::bench {
namespace {

Descriptor load_transmitter() {
    const bpf_insn return_xdp_tx[] = {
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0, .imm = XDP_TX},
        {.code = BPF_JMP | BPF_EXIT},
    };
    return Descriptor(checked(
        bpf_prog_load(BPF_PROG_TYPE_XDP, "flood", "Dual MIT/GPL", return_xdp_tx, std::size(return_xdp_tx), nullptr),
        "cannot load the XDP program"));
}

} // namespace

void run_flood(const std::string &interface, const std::string &frame, std::chrono::seconds duration) {
    constexpr int packets_in_a_run = 1 << 18;
    const Descriptor program = load_transmitter();
    const xdp_md context{.data_end = static_cast<__u32>(frame.size()), .ingress_ifindex = ::if_nametoindex(interface.c_str())};
    if (context.ingress_ifindex == 0) throw std::runtime_error("there is no interface called " + interface);

    long packets = 0;
    const Clock::time_point began = Clock::now();
    for (; Clock::now() - began < duration; packets += packets_in_a_run) {
        bpf_test_run_opts options{.sz = sizeof options,
                                  .data_in = frame.data(),
                                  .data_size_in = context.data_end,
                                  .ctx_in = &context,
                                  .ctx_size_in = sizeof context,
                                  .repeat = packets_in_a_run,
                                  .flags = BPF_F_TEST_XDP_LIVE_FRAMES};
        checked(bpf_prog_test_run_opts(program.get(), &options), "cannot send the packets");
    }
    const auto elapsed = std::chrono::round<std::chrono::microseconds>(Clock::now() - began);
    std::cout << R"({"packets":)" << packets << R"(,"microseconds":)" << elapsed.count() << "}\n";
}

} // namespace penstock::bench
