// An instance's two TC programs on one interface.
#include "daemon/datapath/tc_programs.h"

#include <bpf/bpf.h>

#include <algorithm>

#include "daemon/datapath/loaded_program.h"
#include "daemon/datapath/map.h"
#include "daemon/datapath/programs.h"
#include "daemon/datapath/tc_filter.h"
#include "daemon/datapath/tcx_link.h"

namespace penstock {
namespace {

bool has_ours(const TcHook &hook) { return std::ranges::any_of(hook.list(), &TcHook::Entry::is_ours); }

std::vector<TcHook::Entry> obstacles_in(const TcHook &hook) {
    std::vector<TcHook::Entry> ahead = hook.list();
    const auto ours = std::ranges::find_if(ahead, &TcHook::Entry::is_ours);
    if (ours == ahead.end()) return {};
    ahead.erase(ours, ahead.end());
    std::erase_if(ahead, [](const TcHook::Entry &entry) { return LoadedProgram(entry.program_id).is_penstock(); });
    return ahead;
}

bool can_overtake(const TcHook &hook) {
    return std::ranges::any_of(obstacles_in(hook), &TcHook::Entry::can_be_overtaken);
}

// The program is briefly attached twice. The wrappers in bpf/tcp/move.h make it run only once for each packet.
void move_to_front(const TcHook &hook, Direction direction, const Programs &programs) {
    const int program = programs.program_descriptor("wire_" + name_of(direction));
    const std::string wrapper = direction == Direction::ingress ? "wire_in" : "wire_out";
    const auto key = static_cast<uint32_t>(direction);
    Map<uint32_t, int>(programs.map_descriptor("moving_programs")).set(key, program);
    CounterMap<uint32_t, std::array<uint64_t, 2>>(programs.map_descriptor("local_passed")).zero(key);

    hook.replace(programs.program_descriptor(wrapper + "_old"));
    try {
        hook.attach_first(programs.program_descriptor(wrapper + "_new"));
    } catch (const std::exception &) {
        hook.replace(program);
        throw;
    }
    hook.replace(program);
}

} // namespace

TcPrograms::TcPrograms(const Pins &pins, Interface interface) : interface_(std::move(interface)) {
    for (Side &side : sides_) {
        side.hook = std::make_unique<TcxLink>(pins, interface_, side.direction);
        side.other_kind = std::make_unique<TcFilter>(pins.instance(), interface_, side.direction);
        if (!TcxLink::is_available()) std::swap(side.hook, side.other_kind);
    }
}

bool TcPrograms::exist() const {
    return std::ranges::any_of(sides_,
                               [](const Side &side) { return has_ours(*side.hook) || has_ours(*side.other_kind); });
}

bool TcPrograms::are_complete() const {
    return std::ranges::all_of(sides_, [](const Side &side) { return has_ours(*side.hook); });
}

std::vector<TcHook::Entry> TcPrograms::all_at_ingress() const {
    std::vector<TcHook::Entry> all = sides_.back().hook->list();
    std::ranges::move(sides_.back().other_kind->list(), std::back_inserter(all));
    return all;
}

void TcPrograms::check_qdisc() const {
    if (!TcxLink::is_available()) TcFilter::check_qdisc(interface_);
}

void TcPrograms::attach(const Programs &programs) const {
    for (const Side &side : sides_) {
        const int program = programs.program_descriptor("wire_" + name_of(side.direction));
        side.other_kind->remove(); // a version without TCX may have left its filters
        if (has_ours(*side.hook)) {
            side.hook->replace(program);
        } else {
            side.hook->attach_first(program);
        }
    }
}

void TcPrograms::remove() const {
    for (auto side = sides_.rbegin(); side != sides_.rend(); ++side) {
        side->hook->remove();
        side->other_kind->remove();
    }
}

std::string TcPrograms::obstacle() const {
    for (const Side &side : sides_) {
        const std::vector<TcHook::Entry> ahead = obstacles_in(*side.hook);
        if (ahead.empty()) continue;
        const TcHook::Entry &first = ahead.front();
        return (first.program_id
                    ? LoadedProgram(first.program_id).description() + ", attached with " + first.description + ","
                    : first.description) +
               " runs before Penstock at " + name_of(side.direction);
    }
    return "";
}

bool TcPrograms::can_move_forward() const {
    return std::ranges::any_of(sides_, [](const Side &side) { return can_overtake(*side.hook); });
}

void TcPrograms::move_forward(const Programs &programs) const {
    for (const Side &side : sides_) {
        if (can_overtake(*side.hook)) move_to_front(*side.hook, side.direction, programs);
    }
}

} // namespace penstock
