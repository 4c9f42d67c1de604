// What the commands that talk to the daemon have in common when they print.
#include "tools/penstock/output.h"

#include <iostream>

#include <nlohmann/json.hpp>

#include "daemon/support/printable.h"
#include "daemon/support/strings.h"
#include "tools/penstock/remote.h"

namespace penstock {
namespace {

// One very long key must not push every other row off the screen.
constexpr std::size_t width_max = 48;

std::size_t width_of(std::string_view text) {
    return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::string heading(std::string column) {
    for (char &letter : column) letter = letter == '_' ? ' ' : static_cast<char>(std::toupper(letter));
    return column;
}

} // namespace

std::string cell_text(const nlohmann::json &value) {
    if (value.is_string()) return printable(value.get_ref<const std::string &>());
    if (value.is_number_unsigned()) return std::to_string(value.get<std::uint64_t>());
    if (value.is_boolean()) return value ? "yes" : "no";
    return value.is_null() ? "-" : printable(value.dump());
}

Table::Table(std::vector<std::string> columns) : columns_(std::move(columns)), widths_(columns_.size()) {
    nlohmann::json headings;
    for (const std::string &column : columns_) headings[column] = heading(column);
    add(headings);
}

void Table::add(const nlohmann::json &item) {
    std::string &row = rows_.emplace_back();
    for (std::size_t i = 0; i < columns_.size(); i++) {
        const std::string cell = cell_text(item.at(columns_[i]));
        widths_[i] = std::max(widths_[i], std::min(width_of(cell), width_max));
        row += i ? "\t" : "";
        row += cell;
    }
}

void Table::sort() { std::sort(rows_.begin() + 1, rows_.end()); }

void Table::print() const {
    std::string line;
    for (const std::string &row : rows_) {
        line.clear();
        auto width = widths_.begin();
        for (const std::string_view cell : split(row, "\t")) {
            line.append(cell).append(*width - std::min(*width, width_of(cell)) + 2, ' ');
            ++width;
        }
        line.erase(line.find_last_not_of(' ') + 1);
        std::cout << line << '\n';
    }
}

int print_list(const Arguments &arguments, const std::string &command, const nlohmann::json &request,
               std::vector<std::string> columns, std::string_view if_none) {
    Remote remote(arguments.instance, command, request);
    if (arguments.has(json_flag.name)) {
        remote.print_json_list();
        return 0;
    }
    Table table(std::move(columns));
    remote.for_each([&](const nlohmann::json &item) { table.add(item); });
    table.sort();
    if (table.empty()) {
        std::cout << if_none << '\n';
    } else {
        table.print();
    }
    return 0;
}

int print_answer(const Arguments &arguments, const std::string &command, const nlohmann::json &request) {
    std::cout << cell_text(Remote(arguments.instance, command, request).result()) << '\n';
    return 0;
}

} // namespace penstock
