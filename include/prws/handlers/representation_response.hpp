#pragma once

#include "prws/files/resource.hpp"
#include "prws/http/ranges.hpp"
#include "prws/http/stream.hpp"

// Sends a representation of a file or of a cached response. It must outlive the stream.
namespace prws::handlers {

// Sets the length and, except for HEAD, the body.
void set_response_body(http::Stream& stream, const files::Representation& representation,
                       http::Range range);

// Adds the representation's headers, and sets its whole body.
inline void set_whole_representation(http::Stream& stream,
                                     const files::Representation& representation) {
  stream.response.add_headers(representation.get_entity_headers());
  set_response_body(stream, representation, {0, representation.body->size});
}

// Applies the request's conditions and ranges, and returns the status. For an error it sets no
// body.
http::Status set_conditional_response(http::Stream& stream,
                                      const files::Representation& representation,
                                      std::time_t date);

}  // namespace prws::handlers
