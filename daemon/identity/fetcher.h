// Makes HTTP requests to an identity service, many at once, on a thread of its own.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "daemon/support/curl.h"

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

    explicit Fetcher(Worker &worker) : worker_(worker) {}
    ~Fetcher();

    void fetch(FetchRequest request, Callback done);

private:
    struct Transfer {
        FetchRequest request;
        Callback done;
        FetchResult result;
        CurlHandle handle;
    };

    void prepare(Transfer &transfer) const;
    void serve();
    void start_queued();
    void collect_finished();
    void deliver(Transfer &transfer);

    std::shared_ptr<bool> alive_ = std::make_shared<bool>(); // results on their way to the worker check it
    Worker &worker_;
    std::unique_ptr<curl_slist, Releaser<curl_slist_free_all>> headers_{
        curl_slist_append(nullptr, "Accept: application/json")};
    CurlMulti multi_ = new_multi();
    std::map<CURL *, std::unique_ptr<Transfer>> running_;
    std::mutex mutex_; // guards queued_
    std::deque<std::unique_ptr<Transfer>> queued_;
    std::atomic<bool> stopping_ = false;
    std::thread thread_{[this] { serve(); }};
};

} // namespace penstock
