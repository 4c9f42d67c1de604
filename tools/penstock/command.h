// How a command is added to `penstock`: its file defines a CommandTable at namespace scope.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "daemon/policy/params.h"

namespace penstock {

// Exit status 2. Any other exception gives 1.
struct UsageError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// Exit status 1 with no further message, for a command that has printed its own errors.
struct AlreadyReported : std::exception {};

// For a parser of arguments that throws std::invalid_argument.
template <typename Parse>
auto or_usage_error(Parse &&parse, const std::string &prefix = "") {
    try {
        return parse();
    } catch (const std::invalid_argument &problem) {
        throw UsageError(prefix + problem.what());
    }
}

enum class Takes { optional_value, required_value, many_values, nothing };

struct Parameter {
    std::string name; // "FILE" for a positional one, "--org", or "-X,--request"
    std::string help;
    Takes takes = Takes::optional_value;
};

inline const Parameter json_flag{"--json", "Print JSON", Takes::nothing};

struct Arguments {
    std::string instance;                                  // from --name
    std::map<std::string, std::vector<std::string>> given; // by Parameter::name

    bool has(const std::string &name) const { return given.contains(name); }
    const std::string &get(const std::string &name) const { return given.at(name).back(); }
    std::string get_or(const std::string &name, const std::string &otherwise) const {
        return has(name) ? get(name) : otherwise;
    }
    std::chrono::microseconds duration(const std::string &name) const {
        return or_usage_error([&] { return parse_duration(get(name)); }, name + ": ");
    }
};

struct Command {
    std::string name; // "status", or "token add", for which "token" is registered too, with only a summary
    std::string summary;
    std::vector<Parameter> parameters;
    std::function<void(const Arguments &)> run; // fails by throwing
};

inline std::map<std::string, Command> &commands() {
    static std::map<std::string, Command> registered;
    return registered;
}

struct CommandTable {
    CommandTable(std::initializer_list<Command> table) {
        for (const Command &command : table) commands().emplace(command.name, command);
    }
};

} // namespace penstock
