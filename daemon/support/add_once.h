// A short list that keeps its order and holds nothing twice.
#pragma once

#include <algorithm>
#include <vector>

namespace penstock {

// False if the item was there already.
template <typename Item>
bool add_once(std::vector<Item> &items, Item item) {
    if (std::ranges::find(items, item) != items.end()) return false;
    items.push_back(std::move(item));
    return true;
}

} // namespace penstock
