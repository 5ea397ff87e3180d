#include <millrace/operators/scope.hpp>

namespace millrace::detail {

template Stream<std::string, Epoch> add_pieces(const Scope<Epoch>&, const TextFiles&, Where);

}  // namespace millrace::detail
