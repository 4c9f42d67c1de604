// Makes HTTP requests to an identity service, many at once, on a thread of its own.
#include "daemon/identity/fetcher.h"

#include "daemon/support/worker.h"

namespace penstock {
namespace {

constexpr long timeout_ms = 5000;
constexpr long redirects_max = 3;
constexpr size_t running_max = 32;
constexpr size_t queued_max = 1024;
constexpr size_t body_max = 1 << 20;
constexpr int idle_poll_ms = 60'000;

size_t keep_body(char *bytes, size_t /*size*/, size_t count, void *destination) {
    auto &body = *static_cast<std::string *>(destination);
    if (body.size() + count > body_max) return 0;
    body.append(bytes, count);
    return count;
}

// Nothing that the service wrote is quoted, since it may have echoed a token.
std::string failure_of(CURLcode code, long status) {
    if (code == CURLE_WRITE_ERROR) return "its answer is over 1 MiB";
    if (code != CURLE_OK) return curl_easy_strerror(code);
    return status == 200 ? "" : "it answered with status " + std::to_string(status);
}

} // namespace

void Fetcher::prepare(Transfer &transfer) const {
    transfer.handle = new_transfer(transfer.request.url, timeout_ms);
    CURL *handle = transfer.handle.get();
    const FetchRequest &request = transfer.request;
    curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(handle, CURLOPT_USERAGENT, "penstockd");
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers_.get());
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, keep_body);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, &transfer.result.body);
    if (request.form.empty()) {
        curl_easy_setopt(handle, CURLOPT_FOLLOWLOCATION, 1L);
        curl_easy_setopt(handle, CURLOPT_MAXREDIRS, redirects_max);
        curl_easy_setopt(handle, CURLOPT_REDIR_PROTOCOLS_STR,
                         curl_strnequal(request.url.c_str(), "https:", 6) ? "https" : "http,https");
    } else {
        curl_easy_setopt(handle, CURLOPT_POSTFIELDS, request.form.c_str());
    }
    if (!request.user.empty()) {
        curl_easy_setopt(handle, CURLOPT_USERNAME, request.user.c_str());
        curl_easy_setopt(handle, CURLOPT_PASSWORD, request.password.c_str());
    }
}

Fetcher::~Fetcher() {
    stopping_ = true;
    curl_multi_wakeup(multi_.get());
    thread_.join();
    for (const auto &[handle, transfer] : running_) curl_multi_remove_handle(multi_.get(), handle);
}

void Fetcher::fetch(FetchRequest request, Callback done) {
    auto transfer = std::make_unique<Transfer>(std::move(request), std::move(done));
    const std::lock_guard lock(mutex_);
    if (queued_.size() >= queued_max) {
        transfer->result.failure = "too many requests are waiting for it";
        deliver(*transfer);
        return;
    }
    queued_.push_back(std::move(transfer));
    curl_multi_wakeup(multi_.get());
}

void Fetcher::serve() {
    pthread_setname_np(pthread_self(), "identity-http");
    while (!stopping_) {
        int unfinished = 0;
        curl_multi_perform(multi_.get(), &unfinished);
        collect_finished();
        start_queued();
        curl_multi_poll(multi_.get(), nullptr, 0, idle_poll_ms, nullptr);
    }
}

void Fetcher::start_queued() {
    const std::lock_guard lock(mutex_);
    for (; !queued_.empty() && running_.size() < running_max; queued_.pop_front()) {
        prepare(*queued_.front());
        CURL *handle = queued_.front()->handle.get();
        curl_multi_add_handle(multi_.get(), handle);
        running_.emplace(handle, std::move(queued_.front()));
    }
}

void Fetcher::collect_finished() {
    int left = 0;
    while (const CURLMsg *message = curl_multi_info_read(multi_.get(), &left)) {
        CURL *handle = message->easy_handle;
        const std::unique_ptr<Transfer> transfer = std::move(running_.extract(handle).mapped());
        curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &transfer->result.status);
        transfer->result.failure = failure_of(message->data.result, transfer->result.status);
        curl_multi_remove_handle(multi_.get(), handle);
        deliver(*transfer);
    }
}

void Fetcher::deliver(Transfer &transfer) {
    worker_.post([alive = std::weak_ptr(alive_), done = std::move(transfer.done), result = std::move(transfer.result)] {
        if (!alive.expired()) done(result);
    });
}

std::string form_encoded(std::string_view text) {
    if (text.empty()) return {}; // curl would take a length of 0 to mean "up to a zero byte"
    const std::unique_ptr<char, Releaser<curl_free>> encoded(curl_easy_escape(nullptr, text.data(), text.size()));
    return encoded.get();
}

} // namespace penstock
