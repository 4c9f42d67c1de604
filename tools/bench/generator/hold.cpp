// Many open connections, each used now and then.
#include <iostream>
#include <vector>

#include "tools/bench/generator/caller.h"

namespace penstock::bench {

void run_hold(const Target &target, int connections) {
    std::vector<Caller> callers;
    for (std::string line; std::getline(std::cin, line);) {
        int served = 0;
        for (int index = 0; index < connections; ++index) {
            if (index == std::ssize(callers)) callers.emplace_back(target);
            callers[index].send();
            std::optional<int> status;
            while (!status) status = callers[index].receive();
            served += *status == 200;
        }
        std::cout << R"({"served":)" << served << "}\n" << std::flush;
    }
}

} // namespace penstock::bench
