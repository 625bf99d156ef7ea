#pragma once

#include <memory>

namespace prws::tls {

template <auto free_object>
struct Deleter {
  void operator()(auto* object) const { free_object(object); }
};

// Owns an OpenSSL object.
template <class Object, auto free_object>
using UniqueHandle = std::unique_ptr<Object, Deleter<free_object>>;

}  // namespace prws::tls
