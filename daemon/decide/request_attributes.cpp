// All that a decision needs to know of a request, read from its head as a policy says.
#include "daemon/decide/request_attributes.h"

#include <utility>

#include "daemon/decide/forwarded.h"
#include "daemon/decide/scratch.h"
#include "daemon/http/fields.h"
#include "daemon/identity/names.h"
#include "penstock/request_head.h"

namespace penstock {
namespace {

// The values of the headers that bear on a decision.
struct Said {
    std::string_view token, org, connection, origin;
    std::vector<std::string_view> forwarded_for, method_overrides;
    bool has_authorization = false, asks_for_method = false, accepts_stream = false;
    bool is_ambiguous = false;

    // A credential may be repeated, but only with the same value.
    void keep(std::string_view &credential, std::string_view value) {
        if (value.empty()) return;
        is_ambiguous |= !credential.empty() && credential != value;
        credential = value;
    }
};

std::string_view view_of(const shared::name &name) { return {name.text, name.length}; }

std::optional<std::string_view> authorization_token(std::string_view value) {
    for (std::string_view scheme : {"bearer", "basic"}) {
        if (!begins_like(value, scheme)) continue;
        std::string_view rest = value.substr(scheme.size()), token = without_any_blanks(rest);
        if (token.empty() || token.data() != rest.data()) return token;
    }
    return std::nullopt;
}

// Some servers read '_' in a name as '-'.
bool overrides_method(std::string_view name) {
    auto same = [](char given, char wanted) { return (given == '_' ? '-' : lower_cased(given)) == wanted; };
    auto is = [&](std::string_view wanted) { return std::ranges::equal(name, wanted, same); };
    return is("x-http-method-override") || is("x-http-method") || is("x-method-override");
}

void note_proxy_field(Said &said, const shared::policy &policy, const Field &field) {
    if (field.is(view_of(policy.org_header))) said.keep(said.org, field.value);
    if (field.is(view_of(policy.connection_header))) said.connection = field.value;
    if (field.is("x-forwarded-for")) said.forwarded_for.push_back(field.value);
}

void note_field(Said &said, const shared::policy &policy, const Field &field) {
    std::optional<std::string_view> token;
    if (field.is("authorization")) {
        said.is_ambiguous |= std::exchange(said.has_authorization, true);
        token = authorization_token(field.value);
    } else if (field.is("accept")) {
        said.accepts_stream |= policy.has_stream_routes && asks_for_stream(field.value);
    } else if (field.is("origin")) {
        said.origin = field.value;
    } else if (field.is("access-control-request-method")) {
        said.asks_for_method = !field.value.empty();
    } else if (overrides_method(field.name)) {
        said.method_overrides.push_back(field.value);
    }
    if (!token && field.is(view_of(policy.token_header))) token = field.value;
    if (token) said.keep(said.token, without_any_blanks(*token));
}

// Returns false if the query has a token that differs from `token`. A '+' stays, since no token has a space.
bool read_query_token(std::string &token, std::string_view target, std::string_view name) {
    if (name.empty()) return true;
    for (std::string_view parameter : query_parameters(target)) {
        if (percent_decoded(take_element(parameter, '=')) != name || parameter.empty()) continue;
        std::string value = percent_decoded(parameter);
        if (!token.empty() && token != value) return false;
        token = std::move(value);
    }
    return true;
}

void describe_caller(shared::request &request, const shared::policy &policy, const Peer &peer, const Said &said) {
    if (!request.through_proxy) {
        request.client = peer.flow.client;
        shared::direct_connection_digest(&request.connection, &peer.flow, peer.flow_id);
        return;
    }
    const auto client = client_behind_proxies(policy, peer.proxy_source.value_or(peer.flow.client), said.forwarded_for);
    request.client = client.address;
    request.is_not_first_hop = client.is_not_first_hop;
    if (!said.org.empty()) set_org(request.identity, said.org);
    if (!said.connection.empty()) {
        const shared::text &name = scratch_text(said.connection);
        shared::proxied_connection_digest(&request.connection, &peer.flow.client, &name, 0, name.length);
    }
}

} // namespace

void RequestAttributes::fill(shared::normal_form &out, const NormalForm &form) const {
    bool reads = form.method == shared::METHOD_GET || form.method == shared::METHOD_HEAD;
    fill_normal_form(out, form, accepts_stream && reads);
}

bool RequestAttributes::needs_identity(const shared::policy &policy) const {
    if (token.empty()) return false;
    if (policy.home_count > 0) return true;
    if (shared::roles_of(&policy, &request.client) & shared::ROLE_EXEMPT) return false;
    unsigned lacking = shared::NEEDS_TOKEN;
    if (request.identity.org_length == 0 && policy.has_token_sources) lacking |= shared::NEEDS_ORG;
    return std::ranges::any_of(forms, [&](const NormalForm &form) {
        thread_local shared::normal_form filled;
        fill(filled, form);
        int route = shared::match_route(&policy, &filled);
        return route != shared::NO_ROUTE && (policy.routes[route].needs & lacking);
    });
}

std::optional<RequestAttributes> read_request_attributes(const shared::policy &policy, const Head &head,
                                                         const Peer &peer) {
    bool through_proxy = is_trusted_proxy(policy, peer.flow.client);
    Said said;
    std::string_view lines = head.field_lines();
    while (auto field = take_field(lines)) {
        note_field(said, policy, *field);
        if (through_proxy) note_proxy_field(said, policy, *field);
    }
    bool is_preflight =
        head.method == shared::METHOD_OPTIONS && !said.origin.empty() && said.asks_for_method && !head.has_body();
    shared::method method = is_preflight ? shared::METHOD_PREFLIGHT : head.method;

    RequestAttributes attributes{.peer = peer,
                                 .request = {.through_proxy = through_proxy, .can_reply = true, .has_waited = true},
                                 .token = std::string(said.token),
                                 .forms = normal_forms_of(policy, method, head.target(), said.method_overrides),
                                 .accepts_stream = said.accepts_stream,
                                 .target = std::string(head.target()),
                                 .origin = std::string(said.origin),
                                 .persistence = head.survives_refusal() ? head.persistence : shared::PERSISTENCE_CLOSE,
                                 .head_only = head.method == shared::METHOD_HEAD};
    if (said.is_ambiguous || attributes.forms.empty()) return std::nullopt;
    if (!read_query_token(attributes.token, attributes.target, view_of(policy.token_query))) return std::nullopt;
    describe_caller(attributes.request, policy, peer, said);
    return attributes;
}

} // namespace penstock
