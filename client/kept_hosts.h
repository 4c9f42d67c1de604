// The host that a 307 last named for one token, for each base URL, kept between runs.
#pragma once

#include "client/url.h"

#include <filesystem>
#include <map>
#include <optional>
#include <string>

namespace penstock::client {

// Each is a small file named by a digest of base and token. The folder is only a cache: if it cannot be read or
// written, the cost is one more redirect in the next run, so that is never an error.
class KeptHosts {
public:
    KeptHosts(std::filesystem::path folder, std::string token);

    std::optional<Url> find(const Url &base);
    void keep(const Url &base, const Url &host);
    void forget(const Url &base);

private:
    std::filesystem::path file_for(const Url &base) const;
    std::optional<Url> load(const Url &base) const;
    void save(const Url &base, const Url &host) const;

    std::filesystem::path folder_;
    std::string token_;
    std::map<std::string, std::optional<Url>> by_base_;
};

} // namespace penstock::client
