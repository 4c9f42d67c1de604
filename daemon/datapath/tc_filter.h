// The filter on a clsact qdisc that holds an instance's program on one direction of an interface.
#pragma once

#include "daemon/datapath/tc_hook.h"
#include "daemon/net/interfaces.h"

namespace penstock {

// The filter is known by a handle made from the instance's name, so any process can find it again.
class TcFilter : public TcHook {
public:
    // Throws if the interface has an `ingress` qdisc, which prevents adding a clsact qdisc.
    static void check_qdisc(const Interface &interface);

    TcFilter(const std::string &instance, Interface interface, Direction direction);

    std::vector<Entry> list() const override;
    void attach_first(int program) const override;
    void replace(int program) const override;
    // Also removes the clsact qdisc, if this was its last filter.
    void remove() const override;

private:
    struct Filter {
        uint32_t chain, priority, handle, program_id;
        std::string kind;
        bool is_plain_bpf; // a BPF filter for all protocols, like ours; no other kind can share our priority
    };

    static uint32_t first_usable_priority(const std::vector<Filter> &filters);
    std::vector<Filter> filters(Direction direction) const;
    bool is_ours(const Filter &filter) const;
    std::vector<Filter> ours() const;
    void set(uint32_t priority, uint32_t handle, int program) const;
    void erase(const Filter &filter) const;

    Interface interface_;
    Direction direction_;
    uint32_t handle_;
};

} // namespace penstock
