// Reads the policy file and its top-level keys.
#include <fcntl.h>
#include <fmt/core.h>
#include <net/if.h>

#include <array>

#include "daemon/policy/bucket_budget.h"
#include "daemon/policy/compile.h"
#include "daemon/policy/params.h"
#include "daemon/policy/ranges.h"
#include "daemon/policy/sections.h"
#include "daemon/policy/suffixes.h"
#include "daemon/support/add_once.h"
#include "daemon/support/strings.h"
#include "daemon/support/system.h"
#include "penstock/route.h"

namespace penstock {
namespace {

constexpr std::size_t file_mebibytes_max = 16;
constexpr std::size_t instance_name_max = 64; // so that the socket's path fits
constexpr std::size_t interfaces_max = 4096;
constexpr std::int64_t table_size_max = 1 << 27;

std::string read_file(const std::filesystem::path &file) {
    const std::string attempt = file.string() + ": cannot read the policy";
    std::string text;
    try {
        const Descriptor input(checked(open(file.c_str(), O_RDONLY | O_CLOEXEC), attempt));
        std::array<char, 65536> block{};
        while (const ssize_t count = checked(read(input.get(), block.data(), block.size()), attempt)) {
            text.append(block.data(), count);
            if (text.size() > file_mebibytes_max << 20) {
                throw PolicyError(fmt::format("{}: it is over {} MiB; assign plans with `penstock plan set` instead",
                                              attempt, file_mebibytes_max));
            }
        }
    } catch (const std::system_error &error) {
        throw PolicyError(error.what());
    }
    return text;
}

std::string read_instance_name(const TomlValue &value) {
    std::string name = value.text();
    if (!is_simple_name(name) || name.size() > instance_name_max || name.find('.') != std::string::npos) {
        value.fail(fmt::format("name cannot be {}; use up to {} letters, digits, - and _", in_quotes(name),
                               instance_name_max));
    }
    return name;
}

void read_listeners(const TomlTable &top, Policy &policy) {
    const TomlValue interfaces = top.need("interface", R"("eth0")");
    for (const TomlValue &item : interfaces.one_or_list(interfaces_max)) {
        const std::string name = item.text();
        if (name.size() >= IFNAMSIZ || name.find_first_of("/: \t*,") != std::string::npos) {
            item.fail(in_quotes(name) + " cannot be an interface; use a name that `ip link` shows, or a list of them");
        }
        add_once(policy.interfaces, name);
    }
    if (policy.interfaces.empty()) interfaces.fail(R"(interface is empty; name one, such as "eth0")");

    const TomlValue ports = top.need("ports", "[8080]");
    for (const TomlValue &item : ports.list(65535))
        add_once(policy.ports, static_cast<std::uint16_t>(item.integer(1, 65535)));
    if (policy.ports.empty()) ports.fail("ports is empty; name the server's port, such as [8080]");
}

void read_networks(const TomlTable &top, std::string_view key, std::vector<Network> &networks, Policy &policy) {
    const auto value = top.find(key);
    if (!value) return;
    for (const TomlValue &item : value->list()) networks.push_back(item.parsed(parse_network));
    if (address_ranges(policy).size() > shared::RANGES_MAX) {
        value->fail(fmt::format("trusted_proxies and exempt list too many networks; merge them into at most {}",
                                shared::RANGES_MAX / 2 - 1));
    }
}

void read_suffixes(const TomlValue &value, Policy &policy) {
    for (const TomlValue &item : value.list(shared::SUFFIXES_MAX)) {
        const std::string suffix = lower_cased(item.text());
        if (suffix.size() < 2 || suffix.size() > shared::SUFFIX_MAX || !std::ispunct(suffix[0] & 0xff) ||
            !std::ranges::all_of(suffix, shared::is_plain_path_byte)) {
            item.fail(fmt::format(R"({} cannot be a suffix; write it like ".json" or ".*", in at most {} characters)",
                                  in_quotes(suffix), +shared::SUFFIX_MAX));
        }
        const bool is_pattern = suffix.find_first_of("*,") != std::string::npos || suffix.ends_with('$') ||
                                suffix.find(".:") != std::string::npos || suffix.find(".+") != std::string::npos;
        if (is_pattern && suffix != any_extension) {
            item.fail(in_quotes(suffix) + R"( would be taken literally; list each suffix, like [".json", ".xml"], )" +
                      R"(or write ".*" for any extension)");
        }
        add_once(policy.strip_suffixes, suffix);
    }
    // The order that shared::significant_length relies on.
    std::ranges::sort(policy.strip_suffixes, std::greater(),
                      [](const std::string &suffix) { return std::pair(suffix == any_extension, suffix.size()); });
}

void read_settings(const TomlTable &top, Policy &policy) {
    if (const auto name = top.find("name")) policy.name = read_instance_name(*name);
    read_listeners(top, policy);
    if (const auto mode = top.find("mode")) {
        policy.mode = mode->one_of({"enforce", "observe"}) == "observe" ? Mode::observe : Mode::enforce;
    }
    read_networks(top, "trusted_proxies", policy.trusted_proxies, policy);
    read_networks(top, "exempt", policy.exempt, policy);
    if (const auto name = top.find("connection_header")) policy.connection_header = read_proxy_header(*name, policy);
    if (const auto http2 = top.find("http2")) policy.passes_http2 = http2->one_of({"refuse", "pass"}) == "pass";
    if (const auto suffixes = top.find("strip_suffixes")) read_suffixes(*suffixes, policy);
    if (const auto down = top.find("when_daemon_down")) {
        policy.resets_when_daemon_down = down->one_of({"pass", "reset"}) == "reset";
    }
    if (const auto size = top.find("max_buckets")) policy.max_buckets = size->integer(1, table_size_max);
    if (const auto size = top.find("max_connections")) policy.max_connections = size->integer(1, table_size_max);
    if (const auto folder = top.find("state_dir")) policy.state_dir = folder->path();
    policy.control_group = top.text_or_empty("control_group");
}

void read_penalty(const TomlValue &section, Policy &policy) {
    const TomlTable table = section.table({"after", "block"});
    const Rate after = table.need("after", R"("1000/10s")").parsed(parse_rate);
    policy.penalty = {after.count, after.period, table.need("block", R"("1m")").parsed(parse_duration)};
}

void check_room(const TomlTable &top, const Policy &policy) {
    if (const std::uint32_t needed = fewest_buckets(policy); policy.max_buckets < needed) {
        top.need("max_buckets", "1048576")
            .fail(fmt::format("max_buckets leaves no room for some limits; raise it to at least {}", needed));
    }
}

void warn_of_idle_rules(const TomlTable &top, Policy &policy) {
    if (policy.routes.empty()) {
        policy.warnings.push_back(top.warning("there are no routes, so nothing is limited; add [[routes]]"));
    }
    for (const Limit &limit : policy.limits) {
        if (limit.highest_cost) continue;
        const std::string problem = "no route uses limit " + in_quotes(limit.name) + "; list it in one, or remove it";
        policy.warnings.push_back(located(policy.file, limit.line, problem));
    }
}

} // namespace

bool is_simple_name(std::string_view name) {
    const auto is_simple = [](unsigned char c) { return std::isalnum(c) || c == '-' || c == '_' || c == '.'; };
    return !name.empty() && std::ranges::all_of(name, is_simple);
}

std::filesystem::path read_file_name(const TomlValue &value, Policy &policy) {
    std::filesystem::path file = value.path();
    if (access(file.c_str(), F_OK) != 0 && errno == ENOENT) {
        policy.warnings.push_back(
            value.warning(file.string() + " does not exist; create it before starting penstockd"));
    }
    return file;
}

Policy parse_policy(std::string_view text, const std::filesystem::path &file) {
    const Names top_keys = {"name",
                            "interface",
                            "ports",
                            "mode",
                            "trusted_proxies",
                            "connection_header",
                            "http2",
                            "exempt",
                            "strip_suffixes",
                            "when_daemon_down",
                            "max_buckets",
                            "max_connections",
                            "state_dir",
                            "control_group",
                            "identity",
                            "limits",
                            "routes",
                            "plans",
                            "orgs",
                            "penalty",
                            "redirect",
                            "response",
                            "fleet",
                            "metrics"};
    const TomlDocument document(text, {file, top_keys});
    const TomlTable top = document.root().table(top_keys);
    Policy policy;
    policy.file = file;
    read_settings(top, policy);

    const auto read = [&](std::string_view key, void (*reader)(const TomlValue &, Policy &)) {
        if (const auto section = top.find(key)) reader(*section, policy);
    };
    read("identity", read_identity);
    read("limits", read_limits);
    read("routes", read_routes);
    read("plans", read_plans);
    read("orgs", read_orgs);
    read("penalty", read_penalty);
    read("redirect", read_redirect);
    read("response", read_response);
    read("fleet", read_fleet);
    read("metrics", read_metrics);

    check_room(top, policy);
    compile(policy); // finds ties, hidden routes and tables that overflow
    warn_of_idle_rules(top, policy);
    return policy;
}

Policy load_policy(const std::filesystem::path &file) {
    try {
        return parse_policy(read_file(file), file);
    } catch (const std::bad_alloc &) {
        throw PolicyError(file.string() +
                          ": the policy needs more memory than this process may have; shorten it, or raise the limit");
    }
}

} // namespace penstock
