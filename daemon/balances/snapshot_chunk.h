// A few balances packed into one string of bytes, which is how they are saved.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/balances/bucket_reader.h"

namespace penstock {

struct SavedBalance {
    shared::bucket_key key;
    std::string long_name; // if the key is shortened
    CountedBalance counted;
};

// The same balances in the same order give the same bytes. Different parameters must have distinct ids.
class SnapshotChunk {
public:
    static constexpr std::size_t balances_max = 255;

    void add(const SavedBalance &saved);

    std::size_t size() const { return size_; }
    std::string_view bytes() const { return bytes_; }

private:
    std::string bytes_;
    std::vector<__u16> params_ids_;
    std::size_t size_ = 0;
};

// A key alone, as the table `refills` holds it.
std::string pack_key(const shared::bucket_key &key);
shared::bucket_key unpack_key(std::string_view bytes);

// Throws if `bytes` are not those of a SnapshotChunk.
void unpack_chunk(std::string_view bytes, const std::function<void(const SavedBalance &)> &visit);

} // namespace penstock
