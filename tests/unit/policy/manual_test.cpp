// Every policy that the manual shows is valid, and the examples do what they say.
#include <gtest/gtest.h>

#include "daemon/policy/compile.h"
#include "daemon/policy/explanation.h"
#include "daemon/policy/names.h"
#include "daemon/support/strings.h"
#include "tests/support/files.h"
#include "tests/unit/policy/samples.h"

namespace penstock {
namespace {

std::vector<std::string> toml_blocks(const std::string &markdown) {
    std::vector<std::string> blocks;
    bool inside = false;
    for (const std::string_view line : split(markdown, "\n")) {
        if (trimmed(line).starts_with("```")) {
            inside = trimmed(line) == "```toml";
            if (inside) blocks.emplace_back();
        } else if (inside) {
            blocks.back().append(trimmed(line)).append("\n");
        }
    }
    return blocks;
}

// A fragment may leave out where to listen and who is calling, and may use a limit "assets" without defining it.
std::string completed(const std::string &block) {
    const auto has_line = [&](const std::string &start) {
        return ("\n" + block).find("\n" + start) != std::string::npos;
    };
    if (has_line("interface") && has_line("ports") && has_line("[[routes]]")) return block;
    std::string text = block;
    if (!has_line("interface")) text.insert(0, "interface = 'eth0'\n");
    if (!has_line("ports")) text.insert(0, "ports = [8080]\n");
    if (!has_line("trusted_proxies")) text.insert(0, "trusted_proxies = ['10.0.0.1']\n");
    if (!has_line("[identity")) text += "[identity]\nregistered = true\n";
    if (!has_line("[limits.assets]")) text += "[limits.assets]\nper = 'org'\ncapacity = 1000\nrefill = '10/s'\n";
    return text;
}

TEST(Manual, ShowsOnlyValidPolicies) {
    std::size_t checked = 0;
    for (const std::string folder : {".", "docs"}) {
        for (const auto &entry : std::filesystem::directory_iterator(lab::in_tree(folder))) {
            if (entry.path().extension() != ".md") continue;
            for (const std::string &block : toml_blocks(lab::read_file(entry.path()))) {
                EXPECT_EQ(error_in(completed(block)), "") << "in " << entry.path() << ":\n" << block;
                checked++;
            }
        }
    }
    EXPECT_GT(checked, 0U);
}

// The names of the limits that a request meets, or "deny".
std::string limits_met(const Policy &policy, const std::string &method, const std::string &target,
                       bool stream = false) {
    const CompiledPolicy compiled = compile(policy);
    const NormalForm form = normal_forms_of(*compiled.block, *method_named(method), target).at(0);
    const Route *route = match_form(policy, *compiled.block, form, stream).route;
    if (!route) return "no route";
    std::string names = route->deny ? "deny" : "";
    for (const std::size_t index : route->limits) names += policy.limits[index].name + " ";
    return std::string(trimmed(names));
}

TEST(Examples, RealityConnectHasTheEightFamilies) {
    const Policy policy = load_policy(lab::in_tree("examples/realityconnect.toml"));
    EXPECT_TRUE(policy.warnings.empty());
    EXPECT_EQ(policy.limits.size(), 8U);
    const std::map<std::string, std::string> paths = {
        {"assets", "/v1/twin/t1/assets/a1"}, {"twin", "/v1/twin/t1/zones"},
        {"platform", "/nodes/n1/browse"},    {"plan", "/v1/plan"},
        {"library", "/v1/library/tags"},     {"embed", "/v1/embed"},
        {"users", "/v1/roles/r1"},           {"sitefiles", "/v1/sites/s1/files/f1"}};
    for (const auto &[family, path] : paths) {
        EXPECT_EQ(limits_met(policy, "GET", path), family);
        EXPECT_EQ(describe(*policy.find_limit(family)),
                  family == "embed" ? "per org, capacity 100, refill 2/s" : "per org, capacity 1000, refill 10/s");
    }
}

TEST(Examples, NestLimitsWritesByDeviceAndCallsByToken) {
    const Policy policy = load_policy(lab::in_tree("examples/nest.toml"));
    EXPECT_TRUE(policy.warnings.empty());
    EXPECT_EQ(limits_met(policy, "GET", "/devices/thermostats/t1"), "calls connections");
    EXPECT_EQ(limits_met(policy, "GET", "/", true), "calls connections streams");
    EXPECT_EQ(limits_met(policy, "PUT", "/devices/thermostats/t1.json?auth=c.1"),
              "calls connections device_writes battery");
    EXPECT_EQ(limits_met(policy, "PATCH", "/structures/s1/away"), "calls connections structure_writes");
    for (const char *path : {"/", "/devices.json/", "/devices/thermostats", "/structures/.json"}) {
        EXPECT_EQ(limits_met(policy, "PUT", path), "deny") << path;
    }
}

} // namespace
} // namespace penstock
