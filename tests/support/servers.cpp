// Real servers, run inside a host.
#include "tests/support/servers.h"

#include "tests/support/files.h"

namespace penstock::lab {

Process start_server(const Host &host, const Arguments &arguments, std::uint16_t port) {
    Process server = host.start(arguments);
    if (!eventually([&] { return !server.running() || host.listens_on(port); }) || !server.running())
        throw std::runtime_error(arguments.front() + " did not start:\n" + server.out() + server.err());
    return server;
}

Process start_nginx(const Host &host, const std::string &server, std::uint16_t port, const std::string &http) {
    const std::string number = std::to_string(port), folder = "nginx-" + host.name() + "-" + number + "/";
    std::string text = "daemon off; master_process off; pid nginx.pid; events { worker_connections 4096; }\n"
                       "http { access_log off; keepalive_requests 1000000; client_max_body_size 0;\n";
    for (const char *kind : {"client_body", "proxy", "fastcgi", "uwsgi", "scgi"})
        text.append(kind).append("_temp_path ").append(kind).append(";\n");
    text += http + "\nserver { listen [::]:" + number + " ipv6only=off;\n" + server + "\n} }\n";
    const std::string settings = scratch_file(folder + "nginx.conf", "user root; " + text);
    return start_server(host, {"/usr/sbin/nginx", "-e", "stderr", "-p", scratch_path(folder), "-c", settings}, port);
}

Process start_redis(const Host &host, const Arguments &options, std::uint16_t port) {
    Arguments command{"redis-server", "--port",         std::to_string(port), "--save", "",
                      "--dir",        scratch_path(""), "--protected-mode",   "no"};
    command.insert(command.end(), options.begin(), options.end());
    return start_server(host, command, port);
}

} // namespace penstock::lab
