// Makes HTTP requests to an identity service, many at once, on a thread of its own.
#pragma once

#include <functional>
#include <memory>
#include <string>

namespace penstock {

class Worker;

struct FetchRequest {
    std::string url;
    std::string form;           // the body of a POST; empty for a GET, which also follows redirects
    std::string user, password; // for Basic authentication, if there is a user
};

struct FetchResult {
    std::string body;
    std::string failure; // empty if the service answered 200
    long status = 0;     // 0 if it did not answer
};

std::string form_encoded(std::string_view text);

// To be used and destroyed on the worker's thread, which is also where results arrive. None arrives afterwards.
class Fetcher {
public:
    using Callback = std::function<void(const FetchResult &)>;

    explicit Fetcher(Worker &worker);
    ~Fetcher();

    void fetch(FetchRequest request, Callback done);

private:
    class Transfers;
    std::shared_ptr<Transfers> transfers_;
};

} // namespace penstock
