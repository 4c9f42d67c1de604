// The control socket.
#include "daemon/rpc/server.h"

#include <grp.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "daemon/store/sqlite.h"
#include "daemon/support/log.h"
#include "daemon/support/strings.h"

namespace penstock {
namespace {

constexpr std::size_t callers_max = 256;

} // namespace

std::optional<gid_t> find_control_group(const std::string &name) {
    if (name.empty()) return std::nullopt;
    if (const group *found = ::getgrnam(name.c_str())) return found->gr_gid;
    throw std::runtime_error("control_group " + in_quotes(name) +
                             " is not a group on this host; create it with groupadd");
}

ControlServer::ControlServer(std::filesystem::path path, const Handlers &handlers)
    : path_(std::move(path)), handlers_(handlers),
      listener_(checked(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "cannot make the control socket")) {
    const std::string attempt = "cannot create the control socket " + path_.string();
    const std::filesystem::path folder = path_.parent_path();
    if (std::filesystem::create_directories(folder)) checked(::chmod(folder.c_str(), 0755), attempt);
    std::filesystem::remove(path_);
    const sockaddr_un address = socket_address(path_);
    checked(::bind(listener_.get(), reinterpret_cast<const sockaddr *>(&address), sizeof(address)), attempt);
    allow_group(std::nullopt);
}

ControlServer::~ControlServer() {
    close();
    ::unlink(path_.c_str());
}

void ControlServer::allow_group(std::optional<gid_t> group) {
    const std::string attempt = "cannot set who may use " + path_.string();
    if (group) checked(::chown(path_.c_str(), -1, *group), attempt);
    checked(::chmod(path_.c_str(), group ? 0660 : 0600), attempt);
}

void ControlServer::open() {
    checked(::listen(listener_.get(), SOMAXCONN), "cannot listen on " + path_.string());
    acceptor_ = std::jthread([this](const std::stop_token &stop) { accept_callers(stop); });
}

void ControlServer::close() {
    acceptor_.request_stop();
    ::shutdown(listener_.get(), SHUT_RDWR);
    acceptor_ = {};
    for (const Caller &caller : callers_) ::shutdown(caller.socket.get(), SHUT_RDWR);
    callers_.clear();
}

void ControlServer::accept_callers(const std::stop_token &stop) {
    pthread_setname_np(pthread_self(), "control");
    while (!stop.stop_requested()) {
        try {
            Descriptor socket(checked(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept"));
            callers_.remove_if([](const Caller &caller) { return caller.finished.load(); });
            if (callers_.size() >= callers_max) {
                Exchange(socket.get()).end(Tag::failed, "too many commands are running already; end some of them");
                continue;
            }
            Caller &caller = callers_.emplace_back();
            caller.socket = std::move(socket);
            caller.thread = std::jthread([this, &caller] {
                pthread_setname_np(pthread_self(), "command");
                serve(caller.socket.get());
                ::shutdown(caller.socket.get(), SHUT_RDWR);
                caller.finished = true;
            });
        } catch (const std::system_error &failure) {
            if (stop.stop_requested()) return;
            log_error(std::string("cannot take a command: ") + failure.what());
            callers_.remove_if([](const Caller &caller) { return !caller.thread.joinable(); });
            std::this_thread::sleep_for(std::chrono::milliseconds(500)); // descriptors or memory may come free
        }
    }
}

void ControlServer::serve(int socket) const {
    Exchange exchange(socket);
    try {
        const std::string command = exchange.begin();
        const auto handler = handlers_.commands.find(command);
        if (handler == handlers_.commands.end()) {
            throw std::runtime_error("the running penstockd has no command " + in_quotes(command) + "; restart it");
        }
        handler->second(exchange);
        exchange.end(Tag::done, nullptr);
    } catch (const DiskError &failure) {
        exchange.end(Tag::failed, std::string("a change that cannot be saved is not made: ") + failure.what());
    } catch (const std::exception &failure) {
        exchange.end(Tag::failed, failure.what());
    }
}

} // namespace penstock
