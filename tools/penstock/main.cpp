// penstock, the control command. Only this file knows the argument parser.
#include <iostream>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <nlohmann/json.hpp>

#include "daemon/support/printable.h"
#include "daemon/support/version.h"
#include "tools/penstock/command.h"
#include "tools/penstock/remote.h"

namespace penstock {
namespace {

enum ExitStatus { success = 0, failure = 1, wrong_usage = 2 };

void add_parameter(CLI::App &parser, const Parameter &parameter, Arguments &arguments) {
    if (parameter.takes == Takes::nothing) {
        parser.add_flag_callback(parameter.name, [&] { arguments.given[parameter.name]; }, parameter.help);
        return;
    }
    const auto keep = [&](const CLI::results_t &values) {
        arguments.given[parameter.name] = values;
        return true;
    };
    CLI::Option *option = parser.add_option(parameter.name, keep, parameter.help);
    option->required(parameter.takes == Takes::required_value);
    if (parameter.name.starts_with('-')) option->type_name("VALUE");
    if (parameter.takes == Takes::many_values) option->take_all();
}

// A group's name sorts before those of its members, so its parser is there when they need it.
void add_commands(CLI::App &program, Arguments &arguments, const Command *&chosen) {
    for (const auto &[name, command] : commands()) {
        const std::size_t space = name.find(' ');
        CLI::App *parent = space == std::string::npos ? &program : program.get_subcommand(name.substr(0, space));
        CLI::App *parser = parent->add_subcommand(name.substr(space + 1), command.summary);
        for (const Parameter &parameter : command.parameters) add_parameter(*parser, parameter, arguments);
        if (command.run) {
            parser->callback([&chosen, &command] { chosen = &command; });
        } else {
            parser->require_subcommand(1);
        }
    }
}

int print_error(const std::string &cause, ExitStatus status) {
    std::cout.flush();
    std::cerr << "penstock: " << printable(cause) << '\n';
    if (status == wrong_usage) std::cerr << "Run with --help for the usage.\n";
    return status;
}

int run(int count, char **words) {
    Arguments arguments{.instance = "default"};
    const Command *chosen = nullptr;
    CLI::App program("Controls Penstock, the HTTP rate limiter in the Linux kernel.", "penstock");
    program.set_version_flag("--version", std::string("penstock ") + version);
    program.add_option("--name", arguments.instance, "The instance to control (default: default)")->type_name("NAME");
    program.fallthrough()->require_subcommand(0, 1);
    add_commands(program, arguments, chosen);

    try {
        program.parse(count, words);
        if (!chosen) {
            std::cerr << program.help();
            return wrong_usage;
        }
        if (arguments.instance.empty() || arguments.instance.find_first_of("/.") != std::string::npos) {
            throw UsageError("--name takes the name in an instance's policy, not a path");
        }
        chosen->run(arguments);
        return std::cout.flush() ? success : print_error("cannot write the output", failure);
    } catch (const CLI::Success &request) {
        return program.exit(request);
    } catch (const CLI::ExtrasError &error) {
        // The parser's message quotes the extra argument, which for `token` may be a secret.
        if (!program.got_subcommand("token")) return print_error(error.what(), wrong_usage);
        return print_error("unexpected argument; tokens come on stdin, one a line, never in arguments", wrong_usage);
    } catch (const CLI::ParseError &error) {
        return print_error(error.what(), wrong_usage);
    } catch (const UsageError &error) {
        return print_error(error.what(), wrong_usage);
    } catch (const AlreadyReported &) {
        return failure;
    } catch (const nlohmann::json::exception &) { // the only JSON that any command reads is the daemon's answer
        return print_error(version_mismatch_error(), failure);
    } catch (const std::exception &error) {
        return print_error(error.what(), failure);
    }
}

} // namespace
} // namespace penstock

int main(int count, char **words) { return penstock::run(count, words); }
