// The daemon's side of `penstock token`, and the identity section of `penstock status`.

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "daemon/commands/commands.h"
#include "daemon/commands/token_input.h"
#include "daemon/identity/identities.h"
#include "daemon/policy/names.h"
#include "daemon/state/live_policy.h"
#include "daemon/store/database.h"
#include "daemon/support/printable.h"

namespace penstock {
namespace {

using nlohmann::json;

constexpr size_t batch_size = 25'000;
const std::string no_input = "the input holds no token; give them on stdin, one a line";
constexpr auto this_host = RegisteredTokens::Origin::this_host;

ListReader for_each_row(Exchange &exchange, const std::function<void(const ListRow &)> &visit) {
    ListReader reader(token_list_format());
    for (std::string text; !(text = exchange.read_input()).empty();) std::ranges::for_each(reader.read(text), visit);
    return reader;
}

// Spools the digests of a command's whole input to a temporary database. That way a bad line is found before anything
// changes, memory stays small, and the digests come back sorted, which makes inserting them fast.
class GivenDigests {
public:
    explicit GivenDigests(Exchange &exchange) {
        spool_.execute("PRAGMA journal_mode = OFF; CREATE TABLE given (digest BLOB); BEGIN");
        Statement insert = spool_.prepare("INSERT INTO given VALUES (?)");
        const bool are_digests = exchange.arguments().at("sha256");
        const ListReader reader = for_each_row(exchange, [&](const ListRow &row) {
            insert.run(as_blob(are_digests ? digest_in(row) : sha256(token_in(row))));
        });
        header_line_ = reader.header_line();
        rows_.emplace(spool_.prepare("SELECT digest FROM given GROUP BY digest ORDER BY digest"));
        has_more_ = rows_->next();
        // `token remove --org` takes an empty input to mean all of the tokens. A file that merely lacks entries must
        // not have that effect.
        if (!has_more_ && reader.saw_text()) {
            throw std::runtime_error("the input holds no token, only comments or a header; give one token a line");
        }
    }

    size_t header_line() const { return header_line_; }
    bool has_more() const { return has_more_; }

    std::vector<Registration> take_batch(const std::string &org) {
        std::vector<Registration> batch;
        for (; has_more_ && batch.size() < batch_size; has_more_ = rows_->next()) {
            batch.push_back({as_digest(rows_->blob(0)), org});
        }
        return batch;
    }

private:
    SqliteConnection spool_{""};
    std::optional<Statement> rows_;
    size_t header_line_ = 0;
    bool has_more_ = false;
};

void for_each_page(const RegisteredTokens &tokens, const std::string &org,
                   const std::function<void(std::vector<Registration> &)> &visit) {
    std::optional<Sha256> after;
    for (std::vector<Registration> page; !(page = tokens.page(after, batch_size, org)).empty();) {
        after = page.back().digest;
        visit(page);
    }
}

void add(Exchange &exchange, RegisteredTokens &tokens, const Policy &policy) {
    const std::string org = exchange.arguments().at("org");
    GivenDigests given(exchange);
    if (!given.has_more()) throw std::runtime_error(no_input);
    size_t count = 0;
    size_t changed = 0;
    while (given.has_more()) {
        const std::vector<Registration> batch = given.take_batch(org);
        count += batch.size();
        changed += tokens.apply(batch, this_host);
    }
    exchange.send({{"changed", changed},
                   {"unchanged", count - changed},
                   {"header_line", given.header_line()},
                   {"in_use", policy.identity.registered}});
}

void remove(Exchange &exchange, RegisteredTokens &tokens) {
    const std::string org = exchange.arguments().at("org");
    GivenDigests given(exchange);
    size_t count = 0;
    size_t changed = 0;
    if (!given.has_more()) {
        if (org.empty()) throw std::runtime_error(no_input + ", or name an --org");
        for_each_page(tokens, org, [&](std::vector<Registration> &page) {
            for (Registration &registration : page) registration.org.clear();
            count += page.size();
            changed += tokens.apply(page, this_host);
        });
    }
    while (given.has_more()) {
        std::vector<Registration> batch = given.take_batch("");
        count += batch.size();
        if (!org.empty()) std::erase_if(batch, [&](const auto &token) { return tokens.org_of(token.digest) != org; });
        changed += tokens.apply(batch, this_host);
    }
    exchange.send({{"changed", changed}, {"unchanged", count - changed}, {"header_line", given.header_line()}});
}

// Building and parsing a JSON object for each of a million tokens would take most of the time.
void send_as_objects(Exchange &exchange, const std::vector<Registration> &page) {
    std::string org;
    std::string org_as_json;
    for (const Registration &token : page) {
        if (token.org != org) {
            org = token.org;
            org_as_json = json(org).dump(-1, ' ', true);
        }
        exchange.send_serialized(fmt::format(R"({{"fingerprint":"{}","org":{},"sha256":"{}"}})",
                                             fingerprint_text(leading_word(token.digest)), org_as_json,
                                             hex_text(token.digest)));
    }
}

void send_as_text(Exchange &exchange, const std::vector<Registration> &page) {
    std::string rows;
    for (const Registration &token : page) {
        rows.append(fingerprint_text(leading_word(token.digest))).append("  ").append(printable(token.org)) += '\n';
    }
    exchange.send(rows);
}

void list(Exchange &exchange, const RegisteredTokens &tokens) {
    const auto send = exchange.arguments().at("json") ? send_as_objects : send_as_text;
    for_each_page(tokens, exchange.arguments().at("org"), [&](const auto &page) { send(exchange, page); });
}

TokenReport report_on_digest(const Sha256 &digest, const RegisteredTokens &tokens, const Policy &policy) {
    TokenReport report{.fingerprint = leading_word(digest)};
    const std::optional<std::string> org = tokens.org_of(digest);
    if (org && policy.identity.registered) {
        report.org = *org;
        report.source = "registered";
    } else {
        report.reason = org ? "it is registered, but the policy lacks [identity] registered = true"
                            : "it is not registered, and other sources need the token itself";
    }
    return report;
}

std::string plan_in_force(const TokenReport &report, const Policy &policy, const LivePolicy &live) {
    if (report.org.empty()) return {};
    const std::string org = bounded_org(report.org);
    const auto listed = policy.orgs.find(org);
    for (std::string plan : {live.plan_of(org), listed == policy.orgs.end() ? "" : listed->second.plan, report.plan}) {
        if (policy.plans.contains(plan)) return plan;
    }
    return {};
}

void show(Exchange &exchange, Identities &identities, const Policy &policy, const LivePolicy &live) {
    const bool are_digests = exchange.arguments().at("sha256");
    size_t count = 0;
    const auto send = [&](const TokenReport &report) {
        count++;
        exchange.send({{"fingerprint", fingerprint_text(report.fingerprint)},
                       {"org", text_or_null(report.org)},
                       {"plan", text_or_null(plan_in_force(report, policy, live))},
                       {"claimed_plan", text_or_null(report.plan)},
                       {"source", text_or_null(report.source)},
                       {"reason", text_or_null(report.reason)}});
    };
    for_each_row(exchange, [&](const ListRow &row) {
        if (are_digests) return send(report_on_digest(digest_in(row), identities.registered(), policy));
        send(identities.investigate(token_in(row)));
        if (!exchange.pause({})) throw std::runtime_error("the command was interrupted");
    });
    if (!count) throw std::runtime_error(no_input);
}

json status_section(const Identities &identities) {
    json section;
    for (const SourceHealth &source : identities.health()) {
        section[source.name] = {{"up", source.up}};
        if (!source.detail.empty()) section[source.name]["detail"] = source.detail;
        if (!source.up) section["warnings"].push_back(outage_warning(source));
        for (const std::string &warning : source.warnings) section["warnings"].push_back(warning);
    }
    return section;
}

} // namespace

void add_token_commands(Handlers &handlers, Identities &identities, const ActivePolicy &active_policy,
                        const LivePolicy &live) {
    RegisteredTokens &tokens = identities.registered();
    handlers.commands["token add"] = [&](Exchange &exchange) {
        add(exchange, tokens, active_policy.generation()->policy);
    };
    handlers.commands["token remove"] = [&](Exchange &exchange) { remove(exchange, tokens); };
    handlers.commands["token list"] = [&](Exchange &exchange) { list(exchange, tokens); };
    handlers.commands["token show"] = [&](Exchange &exchange) {
        show(exchange, identities, active_policy.generation()->policy, live);
    };
    handlers.status_sections["identity"] = [&] { return status_section(identities); };
}

} // namespace penstock
