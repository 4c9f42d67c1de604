// What the client remembers about one token between runs: one value, without blanks, for each topic.
#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace penstock::client {

// Each value is a small file named by a digest of topic and token, so the token is never stored. Losing one costs only
// a redirect or a wait, so a folder that cannot be read or written is not an error.
class Cache {
public:
    // With an empty folder, it remembers only while it lives.
    Cache(std::filesystem::path folder, std::string token);

    // Empty if there is none.
    std::string read(const std::string &topic);
    void write(const std::string &topic, const std::string &value);
    void erase(const std::string &topic);

private:
    std::filesystem::path file_for(const std::string &topic) const;
    void prepare_folder();

    std::filesystem::path folder_;
    std::string token_;
    std::map<std::string, std::string> values_;
    bool folder_is_prepared_ = false;
};

} // namespace penstock::client
