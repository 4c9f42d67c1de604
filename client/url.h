// An absolute http or https URL, taken apart by libcurl.
#pragma once

#include <string>

namespace penstock::client {

class Url {
public:
    // Throws Error for anything else.
    explicit Url(const std::string &text);

    const std::string &text() const { return text_; }
    const std::string &origin() const { return origin_; } // scheme://host:port
    const std::string &path() const { return path_; }
    bool is_secure() const { return origin_.starts_with("https:"); }

    // Where a Location header, absolute or relative, leads from here.
    Url follow(const std::string &location) const;
    // The same path and query at the scheme, host and port of `other`.
    Url at(const Url &other) const;

private:
    std::string text_;
    std::string origin_;
    std::string path_;
};

} // namespace penstock::client
