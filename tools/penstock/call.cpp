// penstock call: one request through the client library.
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <iostream>
#include <iterator>

#include "client/client.h"
#include "daemon/support/printable.h"
#include "daemon/support/strings.h"
#include "tools/penstock/command.h"

namespace penstock {
namespace {

std::string read_input(const std::string &path) {
    std::ifstream file(path == "-" ? "/dev/stdin" : path, std::ios::binary);
    if (!file) throw std::runtime_error("cannot read " + path + ": " + std::strerror(errno));
    return {std::istreambuf_iterator<char>(file), {}};
}

std::string read_token(const std::string &path) {
    constexpr std::string_view scheme = "Bearer ";
    const std::string content = read_input(path);
    std::string_view token = trimmed(without_byte_order_mark(content));
    if (equal_ignoring_case(token.substr(0, scheme.size()), scheme)) token = trimmed(token.substr(scheme.size()));
    if (token.empty() || token.find('\n') != std::string_view::npos) {
        throw std::runtime_error(path + " must hold one token, on one line");
    }
    return std::string(token);
}

client::Options options_from(const Arguments &arguments) {
    client::Options options;
    if (arguments.has("--token-file")) options.token = read_token(arguments.get("--token-file"));
    options.ca_file = arguments.get_or("--cacert", "");
    if (arguments.has("--max-wait")) {
        options.longest_wait = std::chrono::floor<std::chrono::seconds>(arguments.duration("--max-wait"));
    }
    return options;
}

client::Request request_from(const Arguments &arguments) {
    client::Request request;
    try {
        request.url = client::Url(arguments.get("URL")).text();
    } catch (const client::Error &error) {
        throw UsageError(error.what());
    }
    request.method = arguments.get_or("-X,--request", arguments.has("-d,--data") ? "POST" : "GET");
    request.body = arguments.get_or("-d,--data", "");
    if (request.body.starts_with('@')) request.body = read_input(request.body.substr(1));
    if (arguments.has("-H,--header")) request.headers = arguments.given.at("-H,--header");
    return request;
}

// A pipe or a file gets the bytes as they are. A terminal must not obey what a server sends.
class BodyPrinter {
public:
    void print(std::string_view piece) {
        if (!to_terminal_) {
            std::cout << piece << std::flush;
            return;
        }
        for (const char letter : piece) {
            if (letter == '\n') {
                print_line();
            } else {
                line_ += letter;
            }
        }
    }

    void finish() {
        if (!line_.empty()) print_line();
    }

private:
    void print_line() {
        if (line_.ends_with('\r')) line_.pop_back();
        std::cout << printable(line_) << '\n' << std::flush;
        line_.clear();
    }

    bool to_terminal_ = ::isatty(STDOUT_FILENO);
    std::string line_;
};

std::string describe_failure(const client::Response &response) {
    std::string cause = "the server answered " + std::to_string(response.status);
    if (response.retry_after.count() == 0) return cause;
    return cause + "; try again in " + std::to_string(response.retry_after.count()) + " s, or raise --max-wait";
}

void call(const Arguments &arguments) {
    BodyPrinter printer;
    client::Request request = request_from(arguments);
    request.on_body = [&](std::string_view piece) { printer.print(piece); };

    client::SystemClock clock;
    const client::Response response = client::Client(options_from(arguments), clock).call(request);
    printer.print(response.body);
    printer.finish();
    if (!response.succeeded()) throw std::runtime_error(describe_failure(response));
}

const CommandTable table{
    {.name = "call",
     .summary = "Call an API as a well-behaved client, and print the body",
     .parameters = {{"URL", "An http or https URL", Takes::required_value},
                    {"-X,--request", "The method (default: GET, or POST with -d)"},
                    {"-d,--data", "The body, sent as JSON; @FILE reads it from a file, and @- from stdin"},
                    {"-H,--header", "A further header, as \"Name: value\"", Takes::many_values},
                    {"--token-file", "A file that holds the bearer token; - is stdin"},
                    {"--max-wait", "Fail rather than wait longer than this for a limit (default: 2m)"},
                    {"--cacert", "A file of certificate authorities to trust, in place of the system's"}},
     .run = call}};

} // namespace
} // namespace penstock
