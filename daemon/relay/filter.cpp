// The HTTP side of one split connection.
#include "daemon/relay/filter.h"

#include <utility>

#include "daemon/http/head_reader.h"
#include "daemon/http/opening.h"
#include "daemon/relay/replies.h"

namespace penstock {
namespace {

// No more is asked for while a buffer holds this much.
constexpr size_t output_max = 64 * 1024;
constexpr size_t backlog_max = 16 * 1024;

bool begins_with_chunk_fault(std::string_view bytes) {
    Body body = Body::strictly_chunked();
    body.take(bytes);
    return body.faulty();
}

} // namespace

Filter::Filter(const Start &start, Listener &listener) : listener_(listener), peer_(start.peer), terms_(start.terms) {
    begin_body(Body::counted(start.body_left), Stage::body);
    if (start.first_bytes) stage_ = Stage::opening;
    if (const auto &pending = start.pending) {
        response_.emplace(pending->rate_headers, Response::Asked{pending->head_only, pending->wants_upgrade});
        receipt_ = pending->receipt;
        holds_slots_ = pending->holds_slots;
    }
}

Filter::~Filter() = default;

void Filter::from_client(std::string_view bytes) {
    if (backlog().empty()) bytes.remove_prefix(take(bytes));
    backlog_.erase(0, std::exchange(backlog_taken_, 0));
    backlog_ += bytes;
    carry_on();
}

void Filter::from_app(std::string_view bytes) {
    if (finished_with_client_ || aborted()) return;
    while (!bytes.empty()) bytes.remove_prefix(take_from_app(bytes));
    carry_on();
}

void Filter::client_ended() {
    client_ended_ = true;
    carry_on();
}

void Filter::app_ended() {
    app_ended_ = true;
    if (proposed()) reject_proposal(answer_);
    if (response_) {
        response_->cut_short(to_client);
        follow_response();
        response_.reset();
    }
    app_serves_more_ = false;
    release_slots();
    carry_on();
}

void Filter::head_timed_out() {
    if (in_head()) reject_unfinished(shared::REJECTED_HEAD_TIMEOUT);
    carry_on();
}

const Head *Filter::awaiting() const { return stage_ == Stage::deciding ? &head_reader_->head() : nullptr; }

void Filter::resume(const Decision &decision) {
    std::unique_ptr<HeadReader> reader = std::move(head_reader_);
    const Head &head = reader->head();
    Body body = head.chunked ? Body::strictly_chunked() : Body::counted(head.content_length);
    exchanges_++;
    receipt_ = decision.receipt;
    holds_slots_ = decision.holds_slots;
    has_settled_status_ = false;

    if (decision.action == Decision::Action::reply_and_close || app_ended_) {
        release_slots();
        body_ = body;
        end_with(decision.reply);
    } else if (decision.action == Decision::Action::reply) {
        to_client += decision.reply;
        begin_body(body, Stage::refused_body);
    } else {
        forward(head, decision);
        begin_body(body, Stage::body);
    }
    carry_on();
}

bool Filter::wants_client() const {
    if (client_ended_ || aborted()) return false;
    if (stage_ == Stage::body || stage_ == Stage::opaque) return to_app.size() < output_max;
    if (stage_ != Stage::head && stage_ != Stage::deciding && !proposed()) return true;
    // A client that does not read our replies gets no more of them.
    return backlog().size() < backlog_max && to_app.size() < output_max && (response_ || to_client.size() < output_max);
}

bool Filter::wants_app() const { return !app_ended_ && !aborted() && to_client.size() < output_max; }

bool Filter::in_head() const {
    return (stage_ == Stage::head && head_reader_) || (stage_ == Stage::opening && !backlog().empty()) || proposed();
}

std::optional<shared::unmetered> Filter::proposed() const {
    return stage_ == Stage::proposed ? std::optional(proposed_) : std::nullopt;
}

bool Filter::at_rest() const {
    return stage_ == Stage::head && !head_reader_ && !response_ && !framing_lost_ && !client_ended_;
}

size_t Filter::take(std::string_view bytes) {
    size_t taken = 0;
    while (taken < bytes.size()) {
        Stage before = stage_;
        size_t used = take_some(bytes.substr(taken));
        if (used == 0 && stage_ == before) break;
        taken += used;
    }
    return taken;
}

size_t Filter::take_some(std::string_view bytes) {
    switch (stage_) {
    case Stage::opening:
        return take_opening(bytes);
    case Stage::proposed:
        return settings_due_ ? take_settings(bytes) : 0;
    case Stage::head:
        return response_ ? 0 : take_head(bytes);
    case Stage::deciding:
        return 0;
    case Stage::body:
        return take_body(bytes);
    case Stage::refused_body:
        return take_refused_body(bytes);
    case Stage::opaque:
        to_app += bytes;
        return bytes.size();
    case Stage::closing:
        return take_after_close(bytes);
    default:
        return discard(bytes);
    }
}

size_t Filter::take_opening(std::string_view bytes) {
    Opening opening = read_opening(bytes, terms_.trusted_proxy && !has_proxy_header_);
    switch (opening.kind) {
    case Opening::Kind::undecided:
        break;
    case Opening::Kind::http1:
        stage_ = Stage::head;
        break;
    case Opening::Kind::http2:
        terms_.passes_http2 ? propose(shared::UNMETERED_HTTP2, bytes.substr(0, opening.length))
                            : reject(shared::REJECTED_HTTP2);
        break;
    case Opening::Kind::tls:
        propose(shared::UNMETERED_TLS, bytes.substr(0, opening.length));
        break;
    case Opening::Kind::not_tls:
        reject(shared::REJECTED_NOT_TLS);
        break;
    case Opening::Kind::proxy_header:
        has_proxy_header_ = true;
        peer_.proxy_source = opening.source;
        to_app += bytes.substr(0, opening.length);
        break;
    case Opening::Kind::malformed:
        reject(shared::REJECTED_MALFORMED);
    }
    return opening.length;
}

// Some HTTP/2 servers say nothing until they have the client's SETTINGS.
size_t Filter::take_settings(std::string_view bytes) {
    size_t length = settings_frame_length(bytes);
    to_app += bytes.substr(0, length);
    settings_due_ = length == 0;
    return length;
}

size_t Filter::take_head(std::string_view bytes) {
    if (!head_reader_) {
        if (size_t skipped = leading_line_ends(bytes)) return skipped;
        head_reader_ = std::make_unique<HeadReader>();
    }
    if (!app_serves_more_) {
        count_rejection(shared::REJECTED_AFTER_CLOSE);
        stop_requests();
        return 0;
    }
    size_t used = head_reader_->take(bytes);
    switch (head_reader_->state()) {
    case HeadReader::State::unfinished:
        break;
    case HeadReader::State::whole:
        stage_ = Stage::deciding;
        if (head_reader_->head().chunked && begins_with_chunk_fault(bytes.substr(used))) {
            count_rejection(shared::REJECTED_BAD_BODY);
            stage_ = Stage::aborted;
        }
        break;
    case HeadReader::State::malformed:
        reject(shared::REJECTED_MALFORMED);
        break;
    case HeadReader::State::too_large:
        reject(shared::REJECTED_HEAD_TOO_LARGE);
    }
    return used;
}

size_t Filter::take_body(std::string_view bytes) {
    size_t used = body_.take(bytes);
    to_app += bytes.substr(0, used);
    if (body_.ended()) stage_ = Stage::head;
    if (body_.faulty()) {
        count_rejection(shared::REJECTED_BAD_BODY);
        stage_ = Stage::aborted;
    }
    return used;
}

// The reply did not say that the connection would close, so the client may send its next request as soon as it has
// sent this body. Closing because the body has turned out long would lose that request.
size_t Filter::take_refused_body(std::string_view bytes) {
    size_t used = body_.take(bytes);
    if (body_.faulty()) {
        reject(shared::REJECTED_BAD_BODY);
    } else if (body_.ended()) {
        stage_ = Stage::head;
    }
    return discard(bytes.substr(0, used));
}

// The rest of the last request's body is no request, but whatever follows it is.
size_t Filter::take_after_close(std::string_view bytes) {
    std::string_view rest = has_rejected_ ? "" : bytes.substr(body_.take(bytes));
    if (body_.faulty()) count_rejection(shared::REJECTED_BAD_BODY);
    if (leading_line_ends(rest) < rest.size()) count_rejection(shared::REJECTED_AFTER_CLOSE);
    return discard(bytes);
}

size_t Filter::discard(std::string_view bytes) {
    discarded_ += bytes.size();
    if (discarded_ > discarded_max) stage_ = Stage::aborted;
    return bytes.size();
}

// Does whatever the last input has made possible.
void Filter::carry_on() {
    backlog_taken_ += take(backlog());
    if (stage_ != Stage::deciding) {
        if (client_ended_ && in_head() && !proposed()) reject_unfinished(shared::REJECTED_MALFORMED);
        if (app_ended_ && in_head()) count_rejection(shared::REJECTED_AFTER_CLOSE);
        if (app_ended_ && (stage_ == Stage::opening || stage_ == Stage::head)) stop_requests();
        finished_with_app_ |= client_ended_ && backlog().empty();
        finished_with_client_ |= app_ended_;
    }
    if (backlog().empty()) {
        std::string().swap(backlog_);
        backlog_taken_ = 0;
    }
}

void Filter::forward(const Head &head, const Decision &decision) {
    bool withholds_offer = head.offers_http2 && !terms_.passes_http2;
    if (withholds_offer) {
        to_app += head.without_http2_offer();
    } else {
        to_app += head.bytes;
    }
    response_.emplace(decision.rate_headers,
                      Response::Asked{.head_only = head.method == shared::METHOD_HEAD,
                                      .upgrade = head.wants_upgrade || (head.offers_http2 && !withholds_offer),
                                      .tunnel = head.is_connect()});
}

void Filter::begin_body(Body body, Stage stage) {
    body_ = body;
    discarded_ = 0;
    stage_ = body.ended() ? Stage::head : stage;
}

// The app gets only the opening. If it got more, and spoke HTTP/1, the rest could be requests that nothing limits.
void Filter::propose(shared::unmetered protocol, std::string_view opening) {
    stage_ = Stage::proposed;
    proposed_ = protocol;
    settings_due_ = protocol == shared::UNMETERED_HTTP2;
    to_app += opening;
}

void Filter::reject(shared::rejection reason) {
    count_rejection(reason);
    end_with(rejection_reply(reason, terms_.clock()));
}

void Filter::reject_unfinished(shared::rejection reason) {
    if (proposed()) return reject_proposal({});
    reject(stage_ == Stage::opening && begins_like_tls(backlog()) ? shared::REJECTED_NOT_TLS : reason);
}

// The client gets what the app said, so that it reports the same error as it would without us.
void Filter::reject_proposal(std::string_view answer) {
    count_rejection(proposed_ == shared::UNMETERED_TLS ? shared::REJECTED_NOT_TLS : shared::REJECTED_HTTP2);
    end_with(answer);
}

// Every rejection ends the connection, and nothing after one can be told from the rest of the rejected request.
void Filter::count_rejection(shared::rejection reason) {
    if (!std::exchange(has_rejected_, true)) listener_.rejected(reason);
}

void Filter::end_with(std::string_view reply) {
    stop_requests();
    to_client += reply;
    finished_with_client_ = true;
}

// The app sees the end of the stream, so it closes too, and a client that had more to ask connects again.
void Filter::stop_requests() {
    stage_ = Stage::closing;
    head_reader_.reset();
    finished_with_app_ = true;
}

void Filter::become_opaque(shared::unmetered reason) {
    stage_ = Stage::opaque;
    opaque_ = reason;
    if (reason != shared::UNMETERED_NO) listener_.went_unmetered(reason);
}

size_t Filter::take_from_app(std::string_view bytes) {
    if (proposed()) {
        hear_answer(bytes);
        return bytes.size();
    }
    if (response_) {
        size_t used = response_->take(bytes, to_client);
        follow_response();
        return used;
    }
    if (!opaque_ && !framing_lost_) listener_.framing_lost(); // nothing asked for these
    to_client += bytes;
    return bytes.size();
}

void Filter::hear_answer(std::string_view bytes) {
    std::optional<bool> agrees = answers_in(proposed_, answer_ += bytes);
    if (!agrees) return;
    std::string answer = std::exchange(answer_, {});
    if (!*agrees) return reject_proposal(answer);
    to_client += answer;
    become_opaque(proposed_);
}

void Filter::follow_response() {
    if (receipt_ && response_->status() != 0 && !std::exchange(has_settled_status_, true)) {
        listener_.settle({receipt_, response_->status(), !holds_slots_});
        if (!holds_slots_) receipt_ = 0;
    }
    switch (response_->state()) {
    case Response::State::head:
    case Response::State::body:
        return;
    case Response::State::ended:
        app_serves_more_ = !response_->is_last();
        release_slots();
        break;
    case Response::State::switched:
        become_opaque(response_->switched_to_http2() ? shared::UNMETERED_HTTP2 : shared::UNMETERED_NO);
        break;
    case Response::State::lost:
        framing_lost_ = true;
        app_serves_more_ = false;
        listener_.framing_lost();
    }
    response_.reset();
}

void Filter::release_slots() {
    if (receipt_) listener_.settle({.receipt = std::exchange(receipt_, 0), .has_ended = true});
}

} // namespace penstock
