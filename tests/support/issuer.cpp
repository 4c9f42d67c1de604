// An issuer of JWTs that shares no code with ours: PyJWT.
#include "tests/support/issuer.h"

#include "tests/support/files.h"

namespace penstock::lab {

Issuer::Issuer() : python_({"/usr/bin/python3", in_tree("tests/support/issuer.py")}) {}

std::string Issuer::ask(const std::string &question) {
    python_.write(question + "\n");
    std::string answer;
    wait_for("PyJWT's answer", [&] {
        if (!python_.running()) throw std::runtime_error("issuer.py failed: " + python_.err());
        answer = python_.out().substr(answered_);
        return answer.ends_with('\n');
    });
    answered_ += answer.size();
    answer.pop_back();
    return answer;
}

std::string Issuer::jwk(const std::string &key) { return ask(R"({"key":")" + key + R"("})"); }

std::string Issuer::jwks(const std::vector<std::string> &keys) {
    std::string list;
    for (const std::string &key : keys) list += (list.empty() ? "" : ",") + jwk(key);
    return R"({"keys":[)" + list + "]}";
}

std::string Issuer::mint(const std::string &key, const std::string &algorithm, const std::string &claims,
                         const std::string &header) {
    return ask(R"({"key":")" + key + R"(","algorithm":")" + algorithm + R"(","claims":)" + claims + R"(,"header":)" +
               (header.empty() ? R"({"kid":")" + key + R"("})" : header) + "}");
}

} // namespace penstock::lab
