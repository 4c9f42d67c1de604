// Brings the interfaces and ports that the programs cover into line with a policy.
#include "daemon/kernel/coverage.h"

#include <arpa/inet.h>

#include <algorithm>
#include <atomic>

#include "daemon/kernel/kernel.h"
#include "daemon/kernel/loopback_firewall.h"
#include "daemon/kernel/programs.h"
#include "daemon/kernel/tc_filters.h"
#include "daemon/kernel/xdp_links.h"
#include "daemon/support/log.h"
#include "daemon/support/strings.h"

namespace penstock {
namespace {

bool is_fit(const Interface &interface) { return interface.is_ethernet || interface.is_loopback; }

std::string names_of_interfaces() {
    std::string names;
    for (const Interface &interface : list_interfaces()) names += (names.empty() ? "" : ", ") + interface.name;
    return names;
}

Ports ports_in(const shared::settings &settings, shared::port_state state) {
    Ports ports;
    for (size_t port = 0; port < shared::PORTS; port++) {
        if (settings.ports[port] == state) ports.insert(port);
    }
    return ports;
}

void set_ports(shared::settings &settings, const Ports &ports, shared::port_state state) {
    for (const uint16_t port : ports) std::atomic_ref(settings.ports[port]) = state;
}

std::string keeps_its_size(const std::string &key, uint32_t asked, uint32_t room) {
    return key + " is " + std::to_string(asked) + ", but the table was made for " + std::to_string(room) +
           " and keeps that size; to apply it, run `penstock detach` and start again";
}

} // namespace

void Coverage::check(const Policy &policy) const {
    for (const std::string &name : policy.interfaces) {
        const auto interface = find_interface(name);
        if (!interface && std::ranges::count(names_, name)) continue;
        if (!interface) {
            throw std::runtime_error("there is no interface " + in_quotes(name) + "; set `interface` to one of " +
                                     names_of_interfaces());
        }
        if (!is_fit(*interface)) {
            throw std::runtime_error("interface " + in_quotes(name) +
                                     " does not carry Ethernet frames; attach to an Ethernet interface, a veth or lo");
        }
        const TcFilters filters(kernel_.name(), *interface);
        filters.check_place();
        // Once the programs are there, doing without a daemon would prevent no stall.
        if (!interface->is_loopback || filters.exist()) continue;
        if (const auto fault = loopback_firewall_fault({policy.ports.begin(), policy.ports.end()})) {
            throw std::runtime_error(*fault);
        }
    }
}

void Coverage::configure(const Policy &policy) {
    check(policy);
    names_ = policy.interfaces;
    ports_ = {policy.ports.begin(), policy.ports.end()};
    has_penalty_ = policy.penalty.has_value();
    max_buckets_ = policy.max_buckets;
    max_connections_ = policy.max_connections;
    try {
        if (!configured_) take_over();
        cover();
    } catch (const std::exception &) {
        if (!configured_ && kernel_.is_fresh()) {
            remove_programs(kernel_.name(), kernel_.programs().pins());
            kernel_.programs().pins().remove_all();
        }
        throw;
    }
    configured_ = true;
    place_xdp();
    release_drained();
    for (const std::string &warning : warnings()) log_warning(warning);
}

void Coverage::repair() {
    if (!configured_) return;
    if (cover()) place_xdp();
}

// Puts this daemon's programs wherever an earlier one left its own.
void Coverage::take_over() {
    shared::settings &settings = kernel_.settings();
    kernel_.programs().pin_maps();
    settings.network_namespace = current_network_namespace();
    for (const Interface &interface : list_interfaces()) {
        const TcFilters filters(kernel_.name(), interface);
        if (!filters.exist()) continue;
        const bool had_gap =
            !filters.are_complete() || std::ranges::count(settings.leaving_interfaces, interface.index);
        attach_filters(interface);
        attached_[interface.index] = {.interface = interface, .leaving = had_gap};
    }
}

void Coverage::attach_filters(const Interface &interface) const {
    TcFilters(kernel_.name(), interface)
        .attach(kernel_.program_descriptor("wire_ingress"), kernel_.program_descriptor("wire_egress"));
}

bool Coverage::forget_vanished() {
    return std::erase_if(attached_, [&](const auto &entry) {
        const Interface &interface = entry.second.interface;
        if (TcFilters(kernel_.name(), interface).are_complete()) return false;
        log_warning("the programs are no longer on " + interface.name + ": it has gone, or their filters were removed");
        return true;
    });
}

bool Coverage::cover() {
    shared::settings &settings = kernel_.settings();
    bool changed = forget_vanished();

    std::map<unsigned, Interface> wanted;
    for (const std::string &name : names_) {
        if (const auto interface = find_interface(name); interface && is_fit(*interface)) {
            wanted[interface->index] = *interface;
        }
    }
    const auto is_covered = [&](const auto &entry) {
        return attached_.contains(entry.first) && !attached_[entry.first].leaving;
    };
    // Connections with no entry may be open on a port that is new, and on any port of an interface that is.
    Ports unlisted = ports_;
    if (std::ranges::all_of(wanted, is_covered)) {
        std::erase_if(unlisted, [&](uint16_t port) { return settings.ports[port] == shared::PORT_LIMITED; });
    }
    set_ports(settings, unlisted, shared::PORT_ADOPTING);
    for (const shared::port_state state : {shared::PORT_ADOPTING, shared::PORT_LIMITED}) {
        Ports removed = ports_in(settings, state);
        std::erase_if(removed, [&](uint16_t port) { return ports_.contains(port); });
        set_ports(settings, removed, shared::PORT_LEAVING);
    }

    for (const auto &[index, interface] : wanted) {
        if (attached_.contains(index)) continue;
        attach_filters(interface);
        attached_[index] = {.interface = interface};
        log_info("attached to " + interface.name);
        changed = true;
    }
    for (auto &[index, attached] : attached_) attached.leaving = !wanted.contains(index);
    mark_leaving_interfaces();
    adopt(unlisted);
    return changed;
}

void Coverage::adopt(const Ports &ports) {
    std::vector<Interface> limited;
    for (const auto &[index, attached] : attached_) {
        if (!attached.leaving) limited.push_back(attached.interface);
    }
    if (ports.empty() || limited.empty()) return;
    adopt_open_connections(kernel_, ports, limited);
    set_ports(kernel_.settings(), ports, shared::PORT_LIMITED);
}

// Any beyond the few that fit stay limited until their turn comes.
void Coverage::mark_leaving_interfaces() {
    const std::span marks(kernel_.settings().leaving_interfaces);
    for (uint32_t &mark : marks) {
        if (!attached_.contains(mark) || !attached_[mark].leaving) std::atomic_ref{mark} = 0;
    }
    for (const auto &[index, attached] : attached_) {
        const auto vacant = std::ranges::find(marks, 0U);
        if (attached.leaving && vacant != marks.end() && !std::ranges::count(marks, index)) {
            std::atomic_ref{ *vacant} = index;
        }
    }
}

// The penalty never applies to loopback, so `lo` is spared the cost.
void Coverage::place_xdp() {
    const Pins &pins = kernel_.programs().pins();
    std::set<unsigned> shedding;
    for (auto &[index, attached] : attached_) {
        attached.sheds = false;
        attached.xdp_failure.clear();
        if (!has_penalty_ || attached.leaving || attached.interface.is_loopback) continue;
        try {
            attach_xdp(pins, attached.interface, kernel_.program_descriptor("shed_blocked"));
            attached.sheds = true;
            shedding.insert(index);
        } catch (const std::runtime_error &failure) {
            attached.xdp_failure = failure.what();
        }
    }
    remove_xdp_except(pins, shedding);
}

void Coverage::release_drained() {
    Ports ports = ports_in(kernel_.settings(), shared::PORT_LEAVING);
    std::set<unsigned> indexes;
    for (const auto &[index, attached] : attached_) {
        if (attached.leaving) indexes.insert(index);
    }
    if (!configured_ || (ports.empty() && indexes.empty())) return;

    kernel_.maps().flows.for_each([&](const shared::flow_key &key, const shared::flow &flow) {
        if (!needs_programs(flow.record.state)) return;
        ports.erase(ntohs(key.server_port));
        indexes.erase(flow.record.state.ifindex);
    });
    if (ports.empty() && indexes.empty()) return;

    set_ports(kernel_.settings(), ports, shared::PORT_IGNORED);
    for (const unsigned index : indexes) {
        TcFilters(kernel_.name(), attached_[index].interface).remove();
        log_info("detached from " + attached_[index].interface.name);
        attached_.erase(index);
    }
    mark_leaving_interfaces();
    abandon_flows(kernel_, [&](const shared::flow_key &key, const shared::flow_state &state) {
        // An adopted flow's interface is only a guess, so that one is left to the sweeper.
        return ports.contains(ntohs(key.server_port)) ||
               (indexes.contains(state.ifindex) && state.unmetered != shared::UNMETERED_OPENED_BEFORE);
    });
}

std::vector<InterfaceStatus> Coverage::interfaces() const {
    std::vector<InterfaceStatus> all;
    for (const std::string &name : names_) {
        const unsigned index = find_interface(name).value_or(Interface{}).index;
        const auto found = attached_.find(index);
        const bool attached = found != attached_.end() && !found->second.leaving;
        all.push_back({.name = name, .index = index, .attached = attached, .sheds = attached && found->second.sheds});
    }
    for (const auto &[index, attached] : attached_) {
        if (attached.leaving) {
            all.push_back({.name = attached.interface.name, .index = index, .attached = true, .leaving = true});
        }
    }
    return all;
}

std::vector<std::string> Coverage::warnings() const {
    std::vector<std::string> all;
    for (const InterfaceStatus &interface : interfaces()) {
        if (interface.attached) continue;
        all.push_back("nothing is limited on " + interface.name +
                      (interface.index ? ", which cannot be attached to; see the log"
                                       : ", which has gone; it will be attached again when it comes back"));
    }
    for (const auto &[index, attached] : attached_) {
        if (attached.interface.is_loopback) {
            if (auto fault = loopback_firewall_fault(ports_)) all.push_back(std::move(*fault));
        }
        if (attached.xdp_failure.empty()) continue;
        all.push_back("[penalty] is not enforced at XDP on " + attached.interface.name + ": " + attached.xdp_failure +
                      "; put that right and reload");
    }
    if (max_buckets_ > kernel_.bucket_room())
        all.push_back(keeps_its_size("max_buckets", max_buckets_, kernel_.bucket_room()));
    if (const uint32_t room = kernel_.maps().flows.capacity(); max_connections_ != room) {
        all.push_back(keeps_its_size("max_connections", max_connections_, room));
    }
    return all;
}

std::vector<std::string> remove_programs(const std::string &instance, const Pins &pins) {
    remove_xdp_except(pins, {});
    std::vector<std::string> names;
    for (const Interface &interface : list_interfaces()) {
        const TcFilters filters(instance, interface);
        if (!filters.exist()) continue;
        filters.remove();
        names.push_back(interface.name);
    }
    return names;
}

} // namespace penstock
