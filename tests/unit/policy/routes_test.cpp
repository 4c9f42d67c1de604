// Which route applies, and the automaton against a matcher that follows the manual's words.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>

#include "daemon/policy/compile.h"
#include "daemon/policy/explanation.h"
#include "daemon/policy/names.h"
#include "tests/unit/policy/samples.h"

namespace penstock {
namespace {

using shared::METHOD_GET;

struct Router {
    explicit Router(const std::string &text) : policy(policy_of(text)), compiled(compile(policy)) {}

    Match match(shared::method method, const std::string &target, bool wants_stream = false) const {
        return match_form(policy, *compiled.block, normal_forms_of(*compiled.block, method, target).at(0),
                          wants_stream);
    }

    std::string route(const std::string &target, shared::method method = METHOD_GET, bool wants_stream = false) const {
        const Pattern *pattern = match(method, target, wants_stream).pattern;
        return pattern ? pattern->text : "none";
    }

    Policy policy;
    CompiledPolicy compiled;
};

TEST(Routes, TheMostSpecificAppliesFromTheLeft) {
    const Router router(free_route("/**") + free_route("/*/b/c") + free_route("/a/**") + free_route("/a/*/d") +
                        free_route("/a") + free_route("POST /a") + free_route("/"));
    EXPECT_EQ(router.route("/"), "/");
    EXPECT_EQ(router.route("/x"), "/**");
    EXPECT_EQ(router.route("/x/b/c"), "/*/b/c");
    EXPECT_EQ(router.route("/a/b/c"), "/a/**");
    EXPECT_EQ(router.route("/a/b/d"), "/a/*/d");
    EXPECT_EQ(router.route("/a/"), "/a");
    EXPECT_EQ(router.route("/a", shared::METHOD_POST), "POST /a");
}

TEST(Routes, GetIncludesHeadAndAPreflightIsFreeUnlessNamed) {
    const Router router(free_route("get /a") + free_route("/b") + free_route("OPTIONS, PUT /c"));
    EXPECT_EQ(router.route("/a", shared::METHOD_HEAD), "get /a");
    EXPECT_EQ(router.route("/a", shared::METHOD_PUT), "none");
    EXPECT_EQ(router.route("/b", shared::METHOD_OPTIONS), "/b");
    EXPECT_EQ(router.route("/b", shared::METHOD_PREFLIGHT), "none");
    EXPECT_EQ(router.route("/c", shared::METHOD_PREFLIGHT), "OPTIONS, PUT /c");
}

TEST(Routes, PatternsAreSpelledLikeRequests) {
    const std::string long_name(200, 'n');
    const Router router("strip_suffixes = ['.json']\n" + free_route("/Caf\u00e9//%41/") + free_route("/" + long_name) +
                        free_route("/d/{id}.json"));
    EXPECT_NE(router.route("/caf%C3%A9/a.JSON"), "none");
    EXPECT_NE(router.route("/" + long_name + ".json"), "none");
    EXPECT_EQ(router.route("/" + long_name + "n"), "none");
    EXPECT_EQ(router.route("/d/x"), "/d/{id}.json");
}

TEST(Routes, EverySpellingOfADeviceIsOneCapture) {
    const Router router("strip_suffixes = ['.json']\n" + free_route("/devices/*/{device}/**"));
    for (const std::string &device : {std::string("Ab-1"), std::string(126, 'D'), std::string(300, 'D')}) {
        for (const std::string ending : {"", "/", ".json", ".json/", "%2Ejson?x=1", ";v=2", "/field.json", "//./"}) {
            const Match match =
                router.match(shared::METHOD_PUT, std::string("/devices/t/").append(device).append(ending));
            EXPECT_EQ(match.captures.at(0).second, normal_segment(device)) << ending;
        }
    }
}

TEST(Routes, RealNamesWithPunctuationStayNames) {
    for (const std::string path : {"/$metadata", "/Products(1)", "/@me", "/jobs:cancel", "/c++", "/a,b", "/~user",
                                   "/v1.0", "/.well-known", "/items[0]", "/100%", "/%3Cid%3E", "/%d0%b0", "/a=b"}) {
        EXPECT_EQ(Router(free_route(path)).route(path), path);
    }
}

TEST(Routes, AnyExtensionIsThatOfTheLastSegment) {
    const Router router("strip_suffixes = ['.tar.gz', '-x', '.*']\n" + free_route("/paid") + free_route("/.env") +
                        free_route("/v1.2/report.pdf") + free_route("/d/{a.b}"));
    for (const std::string ending : {"", ".", ".x", ".JSON", ".xml/", "%2Ecsv?a.b", ".tar.gz", "-x", ".a-x"}) {
        EXPECT_EQ(router.route("/paid" + ending), "/paid") << ending;
    }
    EXPECT_EQ(router.route("/paid." + std::string(300, 'x')), "/paid");
    EXPECT_EQ(router.route("/v1.2/report"), "/v1.2/report.pdf");
    EXPECT_EQ(router.route("/.env"), "/.env");
    for (const char *path : {"/", "/paid.a.b", "/paid.a/b", "/paid/.a", "/v1/report"}) {
        EXPECT_EQ(router.route(path), "none") << path;
    }
    const std::string long_name(300, 'd');
    EXPECT_EQ(router.match(METHOD_GET, "/d/" + long_name + ".xml").captures.at(0).second, normal_segment(long_name));
    EXPECT_EQ(router.match(METHOD_GET, "/d/t7.v2.xml").captures.at(0).second, "t7.v2");
}

TEST(Routes, PathsDeeperThanAnyPatternMatchOnlyTheRest) {
    std::string deepest;
    for (int i = 0; i < shared::ROUTE_DEPTH_MAX; i++) deepest += "/a";
    const Router router("strip_suffixes = ['.json']\n" + free_route(deepest) + free_route("/**"));
    EXPECT_EQ(router.route(deepest), deepest);
    EXPECT_EQ(router.route(deepest + "/a"), "/**");
    EXPECT_EQ(router.route(deepest + "/.json/a"), "/**");
    EXPECT_EQ(router.route(deepest + deepest + deepest), "/**");
}

TEST(Routes, AllOfAFullTableAreFound) {
    const auto path_of = [](int i) { return "/r" + std::to_string(i) + "/a/b"; };
    std::string text;
    for (int i = 0; i < shared::ROUTES_MAX; i++) text += free_route(path_of(i));
    const Router router(text);
    shared::normal_form form{};
    for (int i = 0; i < shared::ROUTES_MAX; i++) {
        fill_normal_form(form, {METHOD_GET, path_of(i)}, false);
        ASSERT_EQ(shared::match_route(router.compiled.block.get(), &form), i);
    }
}

TEST(Routes, FamiliesAndWildcardsTogetherDoNotMultiply) {
    std::string text;
    for (int i = 0; i < 500; i++) {
        text += free_route("/v1/r" + std::to_string(i) + "/**") + free_route("/v1/*/op" + std::to_string(i));
    }
    const Router router(text);
    EXPECT_EQ(router.route("/v1/r7/op9"), "/v1/r7/**");
    EXPECT_EQ(router.route("/v1/other/op9"), "/v1/*/op9");
}

using Words = std::vector<std::string>;

std::string path_of(const Words &segments) {
    std::string path;
    for (const std::string &segment : segments) path += "/" + segment;
    return path.empty() ? "/" : path;
}

struct PlainRoute {
    std::string methods;
    Words segments;
    bool streams_only;

    bool takes(const std::string &method, bool wants_stream) const {
        const std::string asked = method == "HEAD" ? "GET" : method;
        if (streams_only && !(wants_stream && asked == "GET")) return false;
        return methods.empty() || methods.find(asked) != std::string::npos;
    }

    bool fits(const Words &path) const {
        for (std::size_t i = 0; i < segments.size(); i++) {
            if (segments[i] == "**") return true;
            if (i == path.size() || (segments[i] != "*" && segments[i] != path[i])) return false;
        }
        return segments.size() == path.size();
    }

    // Lower is more specific.
    auto order() const {
        std::vector<int> kinds;
        for (const std::string &segment : segments) kinds.push_back(static_cast<int>(std::ranges::count(segment, '*')));
        return std::tuple(kinds, methods.empty(), !streams_only);
    }

    std::string text() const {
        return free_route(methods + path_of(segments)) + (streams_only ? "accept = 'text/event-stream'\n" : "");
    }
};

Words pick_words(const Words &from, int most) {
    return *rc::gen::container<Words>(*rc::gen::inRange(0, most + 1), rc::gen::elementOf(from));
}

RC_GTEST_PROP(Routes, TheAutomatonAgreesWithAPlainMatcher, ()) {
    std::vector<PlainRoute> routes;
    std::string text;
    for (int i = 0; i < 8; i++) {
        PlainRoute route{*rc::gen::elementOf(Words{"", "", "GET ", "PUT ", "GET,POST "}),
                         pick_words({"a", "b", "a-longer-literal", "*"}, 3), *rc::gen::element(false, false, true)};
        if (*rc::gen::element(false, true)) route.segments.emplace_back("**");
        if (!error_in(listeners + text + route.text()).empty()) continue;
        text += route.text();
        routes.push_back(route);
    }
    const Router router(text);
    for (int i = 0; i < 40; i++) {
        const Words path = pick_words({"a", "b", "a-longer-literal", "a-longer-literam", "ab"}, 4);
        const std::string method = *rc::gen::elementOf(Words{"GET", "HEAD", "PUT", "POST", "DELETE"});
        const bool wants_stream = *rc::gen::element(false, true);
        const PlainRoute *best = nullptr;
        for (const PlainRoute &route : routes) {
            if (route.takes(method, wants_stream) && route.fits(path) && (!best || route.order() < best->order()))
                best = &route;
        }
        const Route *found = router.match(*method_named(method), path_of(path), wants_stream).route;
        RC_ASSERT((found ? found - router.policy.routes.data() : -1) == (best ? best - routes.data() : -1));
    }
}

} // namespace
} // namespace penstock
