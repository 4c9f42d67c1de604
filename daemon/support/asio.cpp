// Asio's non-template code, compiled once.
#include <asio/impl/src.hpp>
