// Real clients talk to real servers through Penstock.
#include "tests/support/servers.h"
#include "tests/support/wire_test.h"

namespace penstock::lab {
namespace {

std::string program(const std::string &name) { return in_tree("tests/wire/http/programs/" + name); }

Process start_api(const Host &host, const std::string &kind, const std::string &file) {
    if (kind == "node") return start_server(host, {"node", program("server.js"), "8080", file});
    if (kind == "python") return start_server(host, {"/usr/bin/python3", program("server.py"), "8080", file});
    // nginx cannot send an upload back, so it answers one with the file, having read it through a second server.
    return start_nginx(host, "sendfile on; tcp_nopush on; location = /file { alias " + file +
                                 "; error_page 405 =200 $uri; }\n"
                                 "location / { if ($request_method = POST) { rewrite ^ /file break; "
                                 "proxy_pass http://unix:" +
                                 scratch_path("nginx.sock") +
                                 "; break; } return 200 ok; }\n"
                                 "listen unix:" +
                                 scratch_path("nginx.sock") + ";");
}

class Servers : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(, Servers, testing::Values("nginx", "node", "python"),
                         [](const auto &test) { return test.param; });

// Each client gets a page and a file, uploads the file with a length and in chunks, and is then refused twice.
TEST_P(Servers, ServeCurlNodeAndPython) {
    Lab lab;
    const std::string file = scratch_file("file", noise(700'000));
    const Process api = start_api(lab.server, GetParam(), file);
    Penstock penstock(lab.server);
    penstock.freeze_clock();
    penstock.start(bucket_policy(4));

    for (const auto &[interpreter, script] :
         {std::pair("sh", "client.sh"), std::pair("node", "client.js"), std::pair("/usr/bin/python3", "client.py")}) {
        const Outcome outcome = lab.client.run({interpreter, program(script), lab.server.at().url(), file});
        EXPECT_EQ(outcome.out, "200 3 2\n200 2 file\n200 1 file\n200 0 file\n429 0 71\n429 0 71\n")
            << script << outcome;
        penstock.advance(4s);
    }
}

using Chromium = WireTest;

TEST_F(Chromium, ReadsRefusalsFromAnotherOriginAndKeepsAWebSocket) {
    const Process sockets =
        start_server(lab.server, {"/usr/bin/python3", program("websocket_server.py"), "8081"}, 8081);
    App site(lab.server, 8000);
    site.answer(response(200, read_file(program("page.html")), {"Content-Type: text/html"}));
    app.answer(response(200, "ok",
                        {"Access-Control-Allow-Origin: *", "Access-Control-Allow-Methods: PUT",
                         "Access-Control-Allow-Headers: Authorization", "Access-Control-Max-Age: 0"}));
    penstock.freeze_clock();
    penstock.start("ports = [8080, 8081]\n" + bucket_policy(3));

    const std::string page = "/?api=" + lab.server.at().url("/") + "&socket=ws://" + lab.server.at(8081).text();
    // Wire tests run as root, where Chromium starts only without its sandbox.
    const Process browser = lab.client.start(
        {"env", "HOME=" + scratch_path(""), "TMPDIR=" + scratch_path(""), "chromium", "--headless", "--no-sandbox",
         "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync", "--no-proxy-server",
         "--user-data-dir=" + scratch_path("chromium"), lab.server.at(8000).url(page)});
    std::string report;
    auto has_reported = [&] {
        for (const Request &request : site.requests()) {
            if (request.target == "/report") report = request.body;
        }
        return !report.empty();
    };
    ASSERT_TRUE(eventually(has_reported, 4 * patience())) << browser.err();
    EXPECT_EQ(report,
              "10 echoes\n200 ok\n200 ok\n429 1 3 0 3 3;w=3 rate_limited\n429 1 3 0 3 3;w=3 rate_limited\n0 echoes");
}

} // namespace
} // namespace penstock::lab
