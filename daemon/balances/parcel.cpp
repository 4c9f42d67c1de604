// A few balances packed into one string of bytes.
#include "daemon/balances/parcel.h"

#include <algorithm>

#include "daemon/policy/names.h"

namespace penstock {
namespace {

// Followed by the figures, if this is their first use in the parcel, then the name and the long name.
struct [[gnu::packed]] Record {
    shared::balance balance;
    __u32 limit;
    __u16 long_name_length;
    __u8 name_length;
    __u8 figures_index;
    shared::key_kind kind;
};

template <typename Value>
void put(std::string &bytes, const Value &value) {
    bytes.append(reinterpret_cast<const char *>(&value), sizeof(value));
}

std::string_view take_bytes(std::string_view &bytes, std::size_t count) {
    if (count > bytes.size()) throw std::runtime_error("a saved balance is cut short");
    const std::string_view taken = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return taken;
}

template <typename Value>
Value take(std::string_view &bytes) {
    Value value;
    take_bytes(bytes, sizeof(value)).copy(reinterpret_cast<char *>(&value), sizeof(value));
    return value;
}

} // namespace

void Parcel::add(const SavedBalance &saved) {
    const std::string_view name = key_name(saved.key);
    const std::size_t figures_index = std::ranges::find(figures_ids_, saved.counted.figures.id) - figures_ids_.begin();
    put(bytes_, Record{.balance = saved.counted.balance,
                       .limit = saved.key.limit,
                       .long_name_length = static_cast<__u16>(saved.long_name.size()),
                       .name_length = static_cast<__u8>(name.size()),
                       .figures_index = static_cast<__u8>(figures_index),
                       .kind = saved.key.kind});
    if (figures_index == figures_ids_.size()) {
        figures_ids_.push_back(saved.counted.figures.id);
        put(bytes_, saved.counted.figures);
    }
    bytes_ += name;
    bytes_ += saved.long_name;
    size_++;
}

void unpack_parcel(std::string_view bytes, const std::function<void(const SavedBalance &)> &visit) {
    std::vector<shared::figures> figures;
    while (!bytes.empty()) {
        const auto record = take<Record>(bytes);
        if (record.figures_index == figures.size()) figures.push_back(take<shared::figures>(bytes));
        SavedBalance saved{.key = {.limit = record.limit, .kind = record.kind},
                           .counted = {figures.at(record.figures_index), record.balance}};
        take_bytes(bytes, record.name_length).copy(saved.key.name, sizeof(saved.key.name));
        saved.long_name = take_bytes(bytes, record.long_name_length);
        visit(saved);
    }
}

} // namespace penstock
